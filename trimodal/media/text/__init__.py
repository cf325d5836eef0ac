"""Reading text, and recognising it in speech."""

DEGRADATIONS: dict[str, str] = {
    "text_absent": "trimodal.media.text.degradations:Absent",
    "text_cut": "trimodal.media.text.degradations:Cut",
    "text_errors": "trimodal.media.text.degradations:WordErrors",
}

WRITTEN = frozenset({"text", "transcript"})
"""Kinds of source that hold words: without a clock, and with one."""
SPOKEN = frozenset({"audio", "video"})
"""Kinds of source that a transcriber turns into words."""
