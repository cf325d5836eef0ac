"""Reading EEG: every format becomes chunks of named scalp channels in microvolts."""
