"""Arithmetic on stretches of time."""

from bisect import bisect_right

from trimodal.records import Spans

OPEN_END = 1e7
"""The end, in seconds, of a span that lasts as long as its recording."""


def within(spans: Spans, windows: Spans | None) -> Spans:
    """The parts of `spans` that lie inside `windows`. None is all time."""
    if windows is None:
        return spans
    ends = [high for _, high in windows]
    pieces = []
    for start, end in spans:
        at = bisect_right(ends, start)
        while at < len(windows) and windows[at][0] < end:
            pieces.append((max(start, windows[at][0]), min(end, ends[at])))
            at += 1
    return tuple(pieces)
