"""Encoders of text."""

ENCODERS: dict[str, str] = {}
