"""Arithmetic on stretches of time."""

from trimodal.records import Spans

OPEN_END = 1e7
"""The end, in seconds, of a span that lasts as long as its recording."""


def within(spans: Spans, windows: Spans | None) -> Spans:
    """The parts of `spans` that lie inside `windows`. None is all time."""
    if windows is None:
        return spans
    pieces = ((max(start, low), min(end, high)) for start, end in spans for low, high in windows)
    return tuple((start, end) for start, end in pieces if end > start)
