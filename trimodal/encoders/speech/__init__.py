"""Encoders of speech."""

ENCODERS: dict[str, str] = {}
