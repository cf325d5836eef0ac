"""Encoders of face."""

ENCODERS: dict[str, str] = {}
