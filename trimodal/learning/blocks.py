"""One encoder's features over the sessions of a corpus."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from trimodal.names import SystemName
from trimodal.records import Features, measured_mean

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Part:
    """One item's features. Its segments are loaded only when a head asks for them."""

    pooled: np.ndarray
    names: tuple[str, ...] | None
    segments: int
    seconds: float
    quality: float
    load: Callable[[], Features]
    remark: str = ""
    task: str = ""
    item: int = 0
    """Its item's position in the corpus. Parts of one item share a clock."""

    @classmethod
    def of(cls, features: Features, load: Callable[[], Features]) -> "Part":
        return cls(
            features.pooled(),
            _shared(features.names),
            len(features.values),
            features.seconds,
            features.quality,
            load,
            features.remark,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, names=_shared(state["names"]))


def _shared(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """With one string for each name in the whole process, since a text's counts have thousands of names."""
    return names and tuple(map(sys.intern, map(str, names)))


@dataclass(frozen=True, eq=False)
class Segments:
    """One session's segments, its items one after another."""

    values: np.ndarray
    """Segments x dims, NaN where not measured."""
    times: np.ndarray
    """The middle of each segment in seconds on its item's clock; NaN without one."""
    items: np.ndarray
    """For each segment, the position of its item in the session."""


@dataclass(frozen=True, eq=False)
class Block:
    """A row a session. What an absent row holds is never to be used."""

    name: str
    """`modality@encoder`."""
    modality: str
    matrix: "np.ndarray | csr_array"
    """`values` as they are held, which for counts is sparse."""
    present: np.ndarray
    quality: np.ndarray
    parts: np.ndarray | None = None
    """For each session, a tuple of `Part`. None if the pooled row is its only segment."""
    names: tuple[str, ...] | None = None
    scaling: str = "standard"

    @classmethod
    def from_values(cls, name: str, values: np.ndarray, scaling: str = "standard") -> "Block":
        """A block of pooled features alone; a row of nothing but NaN is absent."""
        present = ~np.isnan(values).all(axis=1)
        return cls(name, SystemName.parse(name).modality, values, present, present.astype(float), scaling=scaling)

    @classmethod
    def from_parts(
        cls, name: str, sessions: Sequence[Sequence[Part]], scaling: str, names: tuple[str, ...] | None = None
    ) -> "Block":
        """Pool each session's items. Named dims are aligned to `names`, by default all that occur."""
        parts = np.fromiter((tuple(session) for session in sessions), dtype=object, count=len(sessions))
        everything = [part for session in sessions for part in session]
        if names is None and (namings := {part.names for part in everything if part.names}):
            names = namings.pop() if len(namings) == 1 else tuple(sorted(set().union(*namings)))
        width = len(names) if names else len(everything[0].pooled) if everything else 0
        matrix = _summed(sessions, names, width) if scaling == "counts" else _averaged(sessions, names, width)
        quality = np.zeros(len(sessions))
        for row, session in enumerate(sessions):
            if session:
                quality[row] = (weights := _weights(session)) @ [part.quality for part in session] / weights.sum()
        present = np.array([bool(session) for session in sessions], dtype=bool)
        return cls(name, SystemName.parse(name).modality, matrix, present, quality, parts, names, scaling)

    @property
    def values(self) -> np.ndarray:
        """Sessions x dims, pooled over segments and items; NaN where not measured. Counts are spelt out each time."""
        if isinstance(self.matrix, np.ndarray):
            return self.matrix
        values = self.matrix.toarray()
        values[~self.present] = np.nan
        return values

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def measured(self) -> "np.ndarray | csr_array":
        """The rows of `matrix` that are present."""
        return self.matrix[self.present]

    def __len__(self) -> int:
        return len(self.present)

    def pooled(self) -> np.ndarray:
        return self.values

    def parts_by_session(self) -> list[tuple[Part, ...]]:
        """Each session's items; none in a block of pooled rows alone."""
        return [()] * len(self) if self.parts is None else list(self.parts)

    def tokens(self, row: int) -> Segments:
        """The segments of one present session."""
        if self.parts is None:
            return Segments(self.take(np.array([row])).values, np.full(1, np.nan), np.zeros(1, dtype=int))
        align = _aligner(self.names, self.scaling)
        items = [part.load() for part in self.parts[row]]
        return Segments(
            np.concatenate([align(item.values, item.names) for item in items]),
            np.concatenate(
                [np.full(len(i.values), np.nan) if i.times is None else i.times.mean(axis=1) for i in items]
            ),
            np.repeat(np.arange(len(items)), [len(item.values) for item in items]),
        )

    def take(self, rows: np.ndarray) -> Self:
        parts = None if self.parts is None else self.parts[rows]
        return replace(
            self, matrix=self.matrix[rows], present=self.present[rows], quality=self.quality[rows], parts=parts
        )

    def keeping(self, kept: np.ndarray | bool) -> Self:
        """The same rows, absent wherever `kept` is false."""
        return replace(self, present=self.present & kept)

    def aligned(self, names: tuple[str, ...] | None) -> "Block":
        """With the dims that another block, or a saved model, has."""
        return self if names is None or names == self.names else self.refiltered(lambda _: True, names)

    def refiltered(self, keep: Callable[[Part], bool], names: tuple[str, ...] | None = None) -> "Block":
        """Pooled again from some of the items, such as those of one task, and aligned to `names` if given."""
        assert self.parts is not None
        sessions = [
            list(filter(keep, parts)) if there else [] for parts, there in zip(self.parts, self.present, strict=True)
        ]
        return Block.from_parts(self.name, sessions, self.scaling, names or self.names)


def row_batches(rows: int, width: int) -> list[np.ndarray]:
    """Runs of rows that are small even with their counts spelt out."""
    return np.array_split(np.arange(rows), min(rows, rows * width // _CELLS_AT_ONCE) or 1)


def _weights(session: Sequence[Part]) -> np.ndarray:
    return np.array([part.segments for part in session], dtype=float)


def _averaged(sessions: Sequence[Sequence[Part]], names: tuple[str, ...] | None, width: int) -> np.ndarray:
    align, values = _aligner(names, "standard"), np.full((len(sessions), width), np.nan, dtype=np.float32)
    for row, session in enumerate(sessions):
        if session:
            values[row] = measured_mean(np.stack([align(one.pooled, one.names) for one in session]), _weights(session))
    return values


def _summed(sessions: Sequence[Sequence[Part]], names: tuple[str, ...] | None, width: int) -> "csr_array":
    from scipy.sparse import csr_array  # a worker that encodes has no need of it

    places = {name: at for at, name in enumerate(names or ())}
    counts, columns, ends = [np.zeros(0, np.float32)], [np.zeros(0, np.int32)], [0]
    for session in sessions:
        ends.append(ends[-1])
        for part in session:
            found = map(places.get, part.names, repeat(-1)) if names and part.names else range(len(part.pooled))
            own = np.fromiter(found, np.int32)
            kept = (own >= 0) & (part.pooled != 0)
            counts.append(part.pooled[kept] * part.segments)
            columns.append(own[kept])
            ends[-1] += len(columns[-1])
    arrays = np.concatenate(counts), np.concatenate(columns), np.array(ends, np.int32)
    matrix = csr_array(arrays, (len(sessions), width), np.float32)
    matrix.sum_duplicates()
    return matrix


def _aligner(names: tuple[str, ...] | None, scaling: str) -> Callable[[np.ndarray, tuple[str, ...] | None], np.ndarray]:
    """A function that moves an item's dims to their places among `names`."""
    places: dict[str, int] = {}

    def align(values: np.ndarray, own: tuple[str, ...] | None) -> np.ndarray:
        if names is None or own is None or own == names:
            return values
        if not places:
            places.update(zip(names, range(len(names)), strict=True))
        columns = np.array([places.get(name, -1) for name in own])
        aligned = np.full((*values.shape[:-1], len(names)), 0 if scaling == "counts" else np.nan, dtype=np.float32)
        aligned[..., columns[columns >= 0]] = values[..., columns >= 0]
        return aligned

    return align
