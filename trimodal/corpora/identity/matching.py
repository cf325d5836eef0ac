"""Which fingerprints are of one recording. Shared keys name the few pairs that are then compared frame by frame."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trimodal.corpora.identity.recordings import Recording
from trimodal.media.fingerprints.fingerprint import Fingerprint, Scale

_NEIGHBOURS = 3
"""Of the recordings that have a key, each is paired with only so many, so that a prompt costs no square."""
_MOST_PARTNERS = 8
_MOST_ALIGNMENTS = 2000
_REACH_WINDOWS = 25
_MOST_UNLIKELY_PARTNERS = 2
_UNLIKELY_BELOW_VOTES = 4
_ONE_VOTE_BELOW_KEYS = 200
_MOST_KEYS = 2**22
"""Of more keys than this, every recording gives the same sample."""
_SAME, _UNRELATED = 0.55, 0.25
_CONFLICTING = 0.02
_LEVEL_SPREAD_DB = 15
_LOOK_ALIKE = 0.9
_STILLS_AT_ONCE = 1024

Pair = tuple[int, int]


class _Alignment(NamedTuple):
    shift: int
    """By how many frames the first of a pair runs ahead of the second."""
    begin: int
    end: int
    """The frames of the first between which keys say so."""


@dataclass(frozen=True, eq=False)
class _Agreement:
    same: tuple[np.ndarray, np.ndarray]
    """In each of the two, the frames of signal that the other has too."""
    conflicts: bool
    """Whether, beside what they share, they hold different signals at the same time, as answers to one prompt do."""


def matching_pairs(recordings: Sequence[Recording], scale: Scale) -> Iterator[Pair]:
    """The pairs in which one holds most of the own signal of the other, among recordings of one family.

    What a recording has in common with two others, each of which goes on differently, is a prompt and nobody's own.
    """
    alignments = _candidates(recordings, scale)
    partners = defaultdict(list)
    for pair in alignments:
        for side in (0, 1):
            partners[pair[side]].append((pair, side))

    @lru_cache(4 * _MOST_PARTNERS)
    def load(at: int) -> Fingerprint:
        loader = recordings[at].load
        assert loader is not None
        return loader()

    @lru_cache(_MOST_PARTNERS**2)
    def agreement(pair: Pair) -> _Agreement:
        return _agreement(load(pair[0]), load(pair[1]), alignments[pair], scale)

    @lru_cache(4 * _MOST_PARTNERS)
    def prompts(at: int) -> np.ndarray:
        heard: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(load(at).level), bool))
        for pair, side in partners[at]:
            if (found := agreement(pair)).conflicts:
                heard[recordings[pair[1 - side]].item.participant] |= found.same[side]
        heard.pop(recordings[at].item.participant, None)
        return sum(heard.values(), np.zeros(len(load(at).level), int)) >= 2

    for pair in sorted(alignments):
        same, active = agreement(pair).same, [load(at).active for at in pair]
        if not _covers(same, active, scale):
            continue
        own = [marks & ~prompts(at) for marks, at in zip(active, pair, strict=True)]
        if _covers([marks & kept for marks, kept in zip(same, own, strict=True)], own, scale):
            yield pair


def _covers(same: Sequence[np.ndarray], own: Sequence[np.ndarray], scale: Scale) -> bool:
    shared = min(marks.sum() for marks in same)
    return bool(shared >= scale.shortest and 2 * shared > min(marks.sum() for marks in own))


def _candidates(recordings: Sequence[Recording], scale: Scale) -> dict[Pair, list[_Alignment]]:
    """The pairs that have keys in common at one shift in time."""
    every = max(-(-sum(len(one.keys) for one in recordings) // _MOST_KEYS), 1)
    sampled = [(one.keys[kept := one.keys % every == 0], one.key_frames[kept]) for one in recordings]
    counts = np.array([len(keys) for keys, _ in sampled])
    owners = np.repeat(np.arange(len(recordings), dtype=np.int32), counts)
    keys, frames = map(np.concatenate, zip(*sampled, strict=True))
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    hits = [np.flatnonzero(keys[step:] == keys[:-step]) for step in range(1, _NEIGHBOURS + 1)]
    ours, theirs = np.concatenate(hits), np.concatenate([hit + step for step, hit in enumerate(hits, 1)])
    others = np.searchsorted(keys, keys[ours], "right") - np.searchsorted(keys, keys[ours]) - 1
    ours, theirs = order[ours], order[theirs]
    pairs = owners[ours].astype(np.int64) * len(recordings) + owners[theirs]
    shifts = frames[ours].astype(np.int64) - frames[theirs]
    order = np.lexsort((shifts, pairs))
    order = order[(owners[ours] != owners[theirs])[order]]
    if not len(order):
        return {}
    pairs, shifts, weights, frames = pairs[order], shifts[order], 1 / others[order], frames[ours[order]]
    starts = np.flatnonzero(np.r_[True, (np.diff(pairs) != 0) | (np.diff(shifts) > scale.lag // 4)])
    votes = np.diff(starts, append=len(pairs))
    weights, shifts = np.add.reduceat(weights, starts), shifts[starts + votes // 2]
    alignments = np.column_stack([shifts, np.minimum.reduceat(frames, starts), np.maximum.reduceat(frames, starts)])
    first, second = np.divmod(pairs[starts], len(recordings))
    enough = np.flatnonzero((votes > 1) | (np.minimum(counts[first], counts[second]) < _ONE_VOTE_BELOW_KEYS))
    found: dict[Pair, list[_Alignment]] = {}
    partners = np.zeros(len(recordings), int)
    for at in enough[np.argsort(-weights[enough], kind="stable")].tolist():
        pair = int(first[at]), int(second[at])
        most = _MOST_UNLIKELY_PARTNERS if votes[at] < _UNLIKELY_BELOW_VOTES else _MOST_PARTNERS
        if pair not in found and min(partners[pair[0]], partners[pair[1]]) < most:
            found[pair] = []
            partners[list(pair)] += 1
        if pair in found and len(found[pair]) < _MOST_ALIGNMENTS:
            found[pair].append(_Alignment(*alignments[at].tolist()))
    return found


def _agreement(first: Fingerprint, second: Fingerprint, alignments: Sequence[_Alignment], scale: Scale) -> _Agreement:
    """Several alignments find a copy from which pauses were cut, and prompts between answers of different lengths."""
    active = first.active, second.active
    same, unrelated = ([np.zeros_like(marks) for marks in active] for _ in range(2))
    reach = _REACH_WINDOWS * scale.window
    for shift, begin, end in alignments:
        begin, end = max(begin - reach, shift, 0), min(end + reach, len(first.level), len(second.level) + shift)
        spans = [slice(begin, end), slice(begin - shift, end - shift)]
        recorded = (first.level[spans[0]] > 0) & (second.level[spans[1]] > 0)
        signal = recorded & (active[0][spans[0]] | active[1][spans[1]])
        correlation = _correlation(first, second, spans, signal, scale.window)
        agrees = signal & (correlation > _SAME)
        if 2 * np.count_nonzero(agrees) < scale.shortest:
            continue
        # Two microphones of one conversation hear the same, but each is louder for its own speaker.
        low, high = np.percentile(first.level[spans[0]][agrees] * 1.0 - second.level[spans[1]][agrees], [25, 75])
        if min(-low, high) >= _LEVEL_SPREAD_DB / 2:
            continue
        for side, span in enumerate(spans):
            same[side][span] |= agrees & active[side][span]
            unrelated[side][span] |= signal & (correlation < _UNRELATED) & active[side][span]
    shorter = int(active[1].sum() < active[0].sum())
    conflict = (unrelated[shorter] & ~same[shorter]).sum()
    return _Agreement((same[0], same[1]), bool(conflict > max(scale.window // 4, _CONFLICTING * same[shorter].sum())))


def _correlation(
    first: Fingerprint, second: Fingerprint, spans: Sequence[slice], counted: np.ndarray, window: int
) -> np.ndarray:
    """Of the two's rises and falls, in the window around each frame."""
    up, down = first.rising[spans[0]], first.falling[spans[0]]
    other_up, other_down = second.rising[spans[1]], second.falling[spans[1]]
    bits = [up & other_up | down & other_down, up & other_down | down & other_up, up | down, other_up | other_down]
    totals, lead = np.zeros((len(bits), len(up) + window), np.int32), (window + 1) // 2
    totals[:, lead : lead + len(up)] = np.bitwise_count(bits) * counted
    np.cumsum(totals, axis=1, out=totals)
    alike, opposite, ours, theirs = (totals[:, window:] - totals[:, :-window]).astype(np.float32)
    return (alike - opposite) / np.sqrt(np.maximum(ours * theirs, 1))


def look_alikes(recordings: Sequence[Recording]) -> list[int]:
    """The videos with a still that is much like one of another person's, in another file."""
    videos = [(at, one, one.stills) for at, one in enumerate(recordings) if one.stills is not None]
    if len(videos) < 2:
        return []
    pictures = np.concatenate([stills for *_, stills in videos]).astype(np.float32)
    pictures /= np.maximum(np.linalg.norm(pictures, axis=1, keepdims=True), 1e-6)
    positions, people, contents = (
        np.repeat(np.unique(values, return_inverse=True)[1], [len(stills) for *_, stills in videos])
        for values in zip(*((at, one.item.participant, one.content) for at, one, _ in videos), strict=True)
    )
    alike = np.zeros(len(pictures), bool)
    for start in range(0, len(pictures), _STILLS_AT_ONCE):
        some = slice(start, start + _STILLS_AT_ONCE)
        others = (people[some, None] != people) & (contents[some, None] != contents)
        alike[some] = ((pictures[some] @ pictures.T > _LOOK_ALIKE) & others).any(axis=1)
    return [videos[position][0] for position in np.unique(positions[alike])]
