"""Streaming decoders, and the damage that can be done to what they read."""
