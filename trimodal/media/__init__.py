"""Streaming decoders, and degradations of what they read."""
