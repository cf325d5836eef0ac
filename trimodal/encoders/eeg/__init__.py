"""Encoders of eeg."""

ENCODERS: dict[str, str] = {}
