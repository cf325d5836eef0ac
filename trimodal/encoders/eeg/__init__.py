"""Encoders of EEG."""
