"""Encoders of the face."""
