"""Argument parsing only. Commands import the library inside their bodies, to keep `--help` quick."""
