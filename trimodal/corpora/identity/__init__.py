"""Whether two sources are one recording. For ids, `splits.split.id_key` says."""

from trimodal.corpora.identity.copies import Copies, duplicate_recordings, find_copies, find_copies_quickly
from trimodal.corpora.identity.keys import recording_digest
from trimodal.corpora.identity.recordings import Workers

__all__ = [
    "Copies",
    "Workers",
    "duplicate_recordings",
    "find_copies",
    "find_copies_quickly",
    "recording_digest",
]
