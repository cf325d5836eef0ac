"""A session's segments as a bounded number of tokens, and their scaling inside the fold."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, ref

import numpy as np
from scipy.sparse import csr_array

from trimodal.learning.blocks import Block, Part
from trimodal.learning.learner import Blocks
from trimodal.learning.scaling import Scaler
from trimodal.learning.sparse import Matrix, column_squares, dense

T = TypeVar("T")

_COUNT_COMPONENTS = 64
_MOST_DENSE_ROWS = 256
"""With few rows the components' signs hang on rounding, so counts are projected just as other features are."""
_remembered: WeakKeyDictionary[Part, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Stream:
    """Tokens in order."""

    values: np.ndarray
    times: np.ndarray
    """Seconds; NaN without a clock."""
    clocks: np.ndarray
    """Which item of the corpus each belongs to. Times compare only within one."""

    @classmethod
    def of(cls, block: Block, row: int, tokens: str) -> "Stream":
        """Segments in which nothing was measured are left out."""
        if block.parts is None or tokens == "session":
            return cls(block.take(np.array([row])).values, np.full(1, np.nan), np.zeros(1, dtype=int))
        clocks = np.array([part.item for part in block.parts[row]])
        if tokens == "item":
            items = Block.from_parts(block.name, [[part] for part in block.parts[row]], block.scaling, block.names)
            return cls(items.values, np.full(len(clocks), np.nan), clocks)
        segments = block.tokens(row)
        stream, blank = cls(segments.values, segments.times, clocks[segments.items]), unmeasured(segments.values)
        return stream.take(~blank) if blank.any() and not blank.all() else stream

    def take(self, rows: np.ndarray) -> "Stream":
        return Stream(self.values[rows], self.times[rows], self.clocks[rows])

    def condensed(self, most: int) -> "Stream":
        """A token that spans two items has no time."""
        if len(self.values) <= most:
            return self
        starts = _run_starts(len(self.values), most)
        within = np.minimum.reduceat(self.clocks, starts) == np.maximum.reduceat(self.clocks, starts)
        times = np.where(within, run_means(self.times[:, None], starts)[:, 0], np.nan)
        return Stream(run_means(self.values, starts), times, self.clocks[starts])


def unmeasured(tokens: np.ndarray | csr_array) -> np.ndarray:
    """Marks the rows that hold nothing but NaN."""
    return np.isnan(tokens).all(axis=1) if isinstance(tokens, np.ndarray) else np.zeros(tokens.shape[0], bool)


def condensed(values: np.ndarray, most: int) -> np.ndarray:
    """At most that many rows, by averaging neighbours."""
    return values if len(values) <= most else run_means(values, _run_starts(len(values), most))


def _run_starts(length: int, count: int) -> np.ndarray:
    return np.arange(count) * length // count


def run_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The mean of what was measured in each run of rows."""
    measured = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        totals = np.add.reduceat(np.where(measured, values, 0), starts)
        return totals / np.add.reduceat(measured, starts, dtype=np.float32)


def once(blocks: Blocks, row: int, question: Hashable, answer: Callable[[], T]) -> T:
    """A label-free view of a session, worked out once for all folds and forgotten with its parts."""
    held = [(block, block.parts[row]) for block in blocks if block.present[row] and block.parts is not None]
    if len(held) < sum(block.present[row] for block in blocks):
        return answer()
    known = _remembered.setdefault(held[0][1][0], {})
    shape = tuple((block.name, block.width) for block in blocks)
    key = (question, shape, *((block.names, *map(ref, parts)) for block, parts in held))
    if key not in known:
        known[key] = answer()
    return known[key]


def padded(values: np.ndarray, lengths: Sequence[int] | np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Consecutive runs of rows as sequences x length x ..., and the mask of the real ones."""
    mask = np.arange(length) < np.asarray(lengths)[:, None]
    spread = np.zeros((*mask.shape, *values.shape[1:]), dtype=values.dtype)
    spread[mask] = values
    return spread, mask


@dataclass(frozen=True, eq=False)
class Projection:
    """Scales tokens, then perhaps projects them. Its width does not depend on what varied in training."""

    scaler: Scaler
    width: int
    basis: np.ndarray | None = None

    @classmethod
    def fit(cls, tokens: np.ndarray | csr_array, scaling: str, components: int | None) -> "Projection":
        """Rows with nothing measured play no part."""
        measured = tokens[~unmeasured(tokens)]
        measured = measured if measured.shape[0] else np.zeros((1, tokens.shape[1]))
        plain = cls(Scaler.fit(measured, scaling), tokens.shape[1])
        if scaling == "counts":  # how many there are depends on everybody's words, so it must not set the width
            components = components or _COUNT_COMPONENTS
        elif components is None or components >= plain.width:
            return plain
        return replace(plain, width=components, basis=_principal(plain.scaler.compact(measured), components))

    def __call__(self, tokens: np.ndarray | csr_array) -> np.ndarray:
        result = np.zeros((tokens.shape[0], self.width), dtype=np.float32)
        rows = np.flatnonzero(~unmeasured(tokens))
        scaled = self.scaler.compact(tokens[rows])
        if self.basis is not None:
            result[rows] = scaled @ self.basis
        elif len(self.scaler.columns) == self.width:
            result[rows] = dense(scaled)
        else:
            result[np.ix_(rows, self.scaler.columns)] = dense(scaled)
        return result

    def arrays(self) -> dict[str, np.ndarray]:
        basis = {} if self.basis is None else {"basis": self.basis}
        return {"width": np.array([self.width]), **self.scaler.arrays(), **basis}

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray]) -> "Projection":
        return cls(Scaler.restore(arrays), int(arrays["width"][0]), arrays.get("basis"))


def _principal(scaled: Matrix, components: int) -> np.ndarray:
    """Dims x components by randomised SVD, giving a mean variance of one. Columns beyond the rank are zero."""
    # scikit-learn's `randomized_svd` gives other signs and trailing components, which would change every network.
    basis = np.zeros((scaled.shape[1], components), dtype=np.float32)
    if not column_squares(scaled).any():
        return basis
    if isinstance(scaled, np.ndarray) or len(scaled) <= _MOST_DENSE_ROWS:
        scaled = dense(scaled).astype(np.float32)
    probe = np.random.default_rng(0).standard_normal((scaled.shape[1], components + 8), dtype=np.float32)
    for _ in range(3):
        probe = scaled.T @ np.linalg.qr(scaled @ probe)[0]
    directions, sizes, _ = np.linalg.svd(probe, full_matrices=False)
    kept = min(components, int((sizes > 1e-4 * sizes[0]).sum()))
    basis[:, :kept] = directions[:, :kept] / np.sqrt((sizes[:kept] ** 2).mean() / len(scaled))
    return basis


def mean_tokens(block: Block, tokens: str = "segment") -> float:
    """How many tokens a session has on average, without loading any."""
    if block.parts is None or tokens == "session" or not block.present.any():
        return 1
    counts = [
        sum(part.segments if tokens == "segment" else 1 for part in parts) for parts in block.parts[block.present]
    ]
    return float(np.mean(counts))
