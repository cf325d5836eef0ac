"""Reading text, and recognising it in speech."""

DAMAGES: dict[str, str] = {
    "text_absent": "trimodal.media.text.damages:Absent",
    "text_cut": "trimodal.media.text.damages:Cut",
    "text_errors": "trimodal.media.text.damages:WordErrors",
}

WRITTEN = frozenset({"text", "transcript"})
"""Kinds of source that hold words: without a clock, and with one."""
SPOKEN = frozenset({"audio", "video"})
"""Kinds of source that a transcriber turns into words."""
