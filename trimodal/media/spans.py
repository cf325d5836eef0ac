"""Uniting spans, and taking many from one file in time that grows with their length and not with the file's."""

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from functools import lru_cache
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np

from trimodal.errors import UnusableError
from trimodal.files import file_state
from trimodal.records import Source, Spans

T = TypeVar("T")


def united(spans: Iterable[tuple[float, float]]) -> Spans:
    """In order, with those that touch or overlap made one."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)


def positions_within(times: np.ndarray, spans: Spans) -> np.ndarray:
    """Of those among sorted times that lie in the spans."""
    bounds = np.searchsorted(times, np.reshape(spans, (-1, 2)))
    return np.concatenate([np.zeros(0, int), *(np.arange(first, last) for first, last in bounds)])


class SpanMemory(Generic[T]):
    """What was read from the last few files of which a span was asked for, while they stay unchanged.

    Threads that ask for the same file wait for one reading.
    """

    def __init__(self, most: int) -> None:
        self._looking_up = Lock()
        self._entry: Callable[[Hashable], tuple[Any, list[T | UnusableError]]] = lru_cache(most)(lambda _: (Lock(), []))

    def get(self, source: Source, question: Hashable, read: Callable[[], T]) -> T:
        """`read` must give the same for any spans. `question` is all else that it depends on."""
        if source.spans is None or source.path is None:
            return read()
        with self._looking_up:
            reading, found = self._entry((_stamp(source), question))
        with reading:
            if not found:
                try:
                    found.append(read())
                except UnusableError as error:
                    if error.__context__ and not isinstance(error.__context__, ValueError):  # the cause may pass
                        raise
                    found.append(error)
        if isinstance(found[0], UnusableError):
            raise copy(found[0])
        return found[0]


def _stamp(source: Source) -> Hashable:
    assert source.path is not None
    return source.kind, source.path, source.member, file_state(source.path), *map(_stamp, source.companions)
