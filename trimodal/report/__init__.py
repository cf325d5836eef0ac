"""The HTML report. It reads only what a run has saved."""
