"""Participant-level splits: make, read, verify, publish."""
