"""From sessions to the padded examples that a sequence network reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from trimodal.errors import UserError
from trimodal.heads.neural import Arrays, Layout
from trimodal.heads.tokens import Projection, Stream, condensed, once, padded, run_means, unmeasured
from trimodal.learning.blocks import Block
from trimodal.learning.learner import Blocks, any_present
from trimodal.learning.sparse import placed

Example = list[np.ndarray]
"""Its sequences, each tokens x dims: one, or one for each item if there is an item encoder."""


@dataclass(frozen=True, eq=False)
class Reader:
    """What training settled: each block's scaling, and the shape of an example."""

    projections: Sequence[Projection]
    items: int
    length: int

    @classmethod
    def fit(cls, examples: Sequence[Example], blocks: Blocks, layout: Layout, components: int | None) -> "Reader":
        sequences = list(chain.from_iterable(examples))
        measured = _measured(np.concatenate(sequences), blocks, layout)
        projections = [Projection.fit(own, b.scaling, components) for (own, _), b in zip(measured, blocks, strict=True)]
        return cls(projections, max(map(len, examples)), max(map(len, sequences)))

    def __call__(self, examples: Sequence[Example], blocks: Blocks, layout: Layout) -> Arrays:
        """With several blocks, a flag for each follows the dims: whether it was measured at that token."""
        examples = [_merged(example, self.items) for example in examples]
        sequences = [condensed(sequence, self.length) for example in examples for sequence in example]
        pairs = list(zip(self.projections, _measured(np.concatenate(sequences), blocks, layout), strict=True))
        scaled = [placed(project(own), marks) for project, (own, marks) in pairs]
        # A block in which nothing varied in training counts as absent.
        flags = [marks[:, None] & bool(len(one.scaler.columns)) for one, (_, marks) in pairs if len(pairs) > 1]
        tokens, mask = padded(np.hstack([*scaled, *flags]), [len(sequence) for sequence in sequences], self.length)
        if tokens.shape[-1] % layout.unfold:
            raise UserError(f"unfold: {layout.unfold} does not divide the {tokens.shape[-1]} dims of {blocks[0].name}.")
        if layout.item_encoder:
            tokens, mask = (padded(array, [len(one) for one in examples], self.items)[0] for array in (tokens, mask))
        return {"tokens": tokens, "mask": mask}


def cut_examples(blocks: Blocks, layout: Layout, align: str) -> tuple[list[Example], np.ndarray]:
    """The examples of every session that has one of the blocks, and the row of each."""
    rows = np.flatnonzero(any_present(blocks))
    if layout.tokens == "session":
        pooled = np.hstack([np.where(block.present[:, None], _pooled(block), np.nan) for block in blocks])
        return [[pooled[row : row + 1]] for row in rows], rows
    question = (align, layout.model_dump_json(include=set(Layout.model_fields)))
    found = [once(blocks, row, question, partial(_cut, blocks, row, layout, align)) for row in rows.tolist()]
    return list(chain.from_iterable(found)), np.repeat(rows, [len(examples) for examples in found])


def _pooled(block: Block) -> np.ndarray:
    """Counts would be too wide, so a session's token holds the number of their row instead."""
    return np.arange(len(block), dtype=np.float32)[:, None] if block.scaling == "counts" else block.values


def _measured(tokens: np.ndarray, blocks: Blocks, layout: Layout) -> list[tuple[np.ndarray | csr_array, np.ndarray]]:
    """For each block, its dims of the tokens at which it was measured, and marks on those."""
    numbered = [layout.tokens == "session" and block.scaling == "counts" for block in blocks]
    widths = [1 if by_row else block.width for block, by_row in zip(blocks, numbered, strict=True)]
    found = []
    for block, by_row, own in zip(blocks, numbered, np.split(tokens, np.cumsum(widths)[:-1], axis=1), strict=True):
        marks = ~unmeasured(own)
        found.append((block.matrix[own[marks, 0].astype(int)] if by_row else own[marks], marks))
    return found


def _cut(blocks: Blocks, row: int, layout: Layout, align: str) -> list[Example]:
    items = _items(blocks, row, layout.tokens, align)
    if layout.item_encoder:
        return [[condensed(item, layout.item_encoder.max_tokens) for item in _merged(items, layout.max_tokens)]]
    if layout.unit == "session":
        return [[condensed(np.concatenate(items), layout.max_tokens)]]
    if layout.unit == "window":
        size = layout.window  # the last window of an item overlaps the one before, so that it is whole
        items = [item[max(0, min(at, len(item) - size)) :][:size] for item in items for at in range(0, len(item), size)]
    count = min(len(items), layout.max_windows)
    return [[condensed(items[at * len(items) // count], layout.max_tokens).copy()] for at in range(count)]


def _merged(items: Example, most: int) -> Example:
    """At most that many, by joining neighbours."""
    if len(items) <= most:
        return items
    return [np.concatenate(items[at * len(items) // most : (at + 1) * len(items) // most]) for at in range(most)]


def _items(blocks: Blocks, row: int, tokens: str, align: str) -> list[np.ndarray]:
    """Each item's tokens, the blocks side by side and NaN where one has nothing."""
    streams = {at: Stream.of(block, row, tokens) for at, block in enumerate(blocks) if block.present[row]}
    if align == "position":
        return [_side_by_side(blocks, streams, timed=False)]
    items = []
    for clock in np.unique(np.concatenate([stream.clocks for stream in streams.values()])):
        own = {at: stream.take(stream.clocks == clock) for at, stream in streams.items() if clock in stream.clocks}
        items.append(_side_by_side(blocks, own, not any(np.isnan(stream.times).any() for stream in own.values())))
    return items


def _side_by_side(blocks: Blocks, streams: dict[int, Stream], timed: bool) -> np.ndarray:
    """The first stream sets the times."""
    leader = next(iter(streams.values()))
    length = len(leader.values) if timed else max(len(stream.values) for stream in streams.values())
    tokens = np.full((length, sum(block.width for block in blocks)), np.nan, dtype=np.float32)
    columns = np.split(tokens, np.cumsum([block.width for block in blocks])[:-1], axis=1)
    for at, stream in streams.items():
        values = _at_times(stream, leader.times) if timed and stream is not leader else stream.values
        columns[at][: len(values)] = values
    return tokens


def _at_times(stream: Stream, times: np.ndarray) -> np.ndarray:
    """At each time, the mean of the tokens that fall in its step, else the token whose own step holds it."""
    stream = stream.take(np.argsort(stream.times, kind="stable"))
    nearest, close = _nearest(stream.times, times)
    values = np.where(close[:, None], stream.values[nearest], np.nan)
    order = np.argsort(times, kind="stable")
    nearest, close = _nearest(times[order], stream.times)
    if close.any():
        reached, starts = np.unique(nearest[close], return_index=True)
        values[order[reached]] = run_means(stream.values[close], starts)
    return values


def _nearest(grid: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each time the nearest point of a sorted grid, and whether it lies within half of the usual step."""
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, times)
    step = np.median(np.diff(grid)) if len(grid) > 1 else np.inf
    return nearest, np.abs(grid[nearest] - times) <= step / 2 + 1e-6
