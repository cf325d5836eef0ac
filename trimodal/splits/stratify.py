"""Assigning people to partitions so that every partition resembles the cohort.

Chance comes from SHAKE-256 and balance from integer sums, so no platform or numpy version changes the outcome.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd

from trimodal.errors import UserError
from trimodal.learning.target import Target

_PRECISION = 1000
_MOST_LEVELS = 200
_SWAP_REACH = 100
_SWAP_ROUNDS = 10


@dataclass(frozen=True)
class People:
    """The labelled people, sorted by id, with what a split balances."""

    ids: np.ndarray
    stratum: np.ndarray
    """Equal for people with the same lowest and highest class; for a score, equal for all."""
    level: np.ndarray
    """The mean of their sessions' classes or scores."""
    sessions: np.ndarray
    traits: np.ndarray
    """People x coded covariates."""
    is_score: bool

    @classmethod
    def of(cls, participants: Sequence[str], target: Target, covariates: Mapping[str, Iterable[Any]]) -> "People":
        if len(participants) != len(target.values):
            raise UserError(f"There are {len(participants)} participant ids for {len(target.values)} labels.")
        labelled = target.labelled
        names = [str(name) for name, known in zip(participants, labelled.tolist(), strict=True) if known]
        if not names:
            raise UserError("Nobody has a label, so no split can be made. Fill in the `label` or `score` column.")
        index = {name: number for number, name in enumerate(sorted(set(names)))}
        person, values = np.array([index[name] for name in names]), target.values[labelled]
        sessions = np.bincount(person)
        ordered = values[np.lexsort((values, person))]
        ends = np.cumsum(sessions)
        level = np.bincount(np.sort(person), ordered) / sessions
        is_score = target.kind == "score"
        stratum = np.zeros(len(index)) if is_score else ordered[ends - 1] * target.width + ordered[ends - sessions]
        coded = [_coded(name, pd.Series(list(covariates[name]))[labelled], person) for name in sorted(covariates)]
        if coded and not is_score:  # exchanges within a stratum must not undo the balance of sessions
            coded += [_standardised(column[:, None]) for column in (sessions, np.rint(level * sessions))]
        traits = np.hstack([np.zeros((len(index), 0), dtype=np.int64), *coded])
        return cls(np.array(list(index), dtype=object), stratum, level, sessions, traits, is_score)

    def take(self, rows: np.ndarray) -> "People":
        columns = (self.ids, self.stratum, self.level, self.sessions, self.traits)
        ids, stratum, level, sessions, traits = (column[rows] for column in columns)
        return People(ids, stratum, level, sessions, traits, self.is_score)


def stratified_folds(people: People, folds: int, key: str) -> np.ndarray:
    """A fold for each person. Folds differ by at most one person, in all and in each stratum."""
    turn = np.argsort(_random_keys(f"{key}/folds", folds), kind="stable")
    return _assign(people, turn[np.arange(len(people.ids)) % folds], folds, key)


def stratified_sample(people: People, count: int, key: str) -> np.ndarray:
    """Whether each person is among `count` who are drawn evenly from the cohort."""
    total = len(people.ids)
    pattern = np.diff((np.arange(total + 1) * count + total // 2) // total)
    return _assign(people, pattern, -(-total // min(count, total - count)), key).astype(bool)


def _random_keys(key: str, count: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_256(key.encode()).digest(8 * count), dtype="<u8")


def _assign(people: People, pattern: np.ndarray, block_size: int, key: str) -> np.ndarray:
    """Permuted blocks: sort people by likeness, give them the partitions of `pattern`, and shuffle each block."""
    # Keys that followed from the seed alone would let anyone replay a published split, and read the labels from it.
    ranks = np.searchsorted(np.sort(people.level), people.level)
    labels = hashlib.sha256(ranks.astype("<i8").tobytes()).hexdigest()
    tie_keys, block_keys = _random_keys(f"{key}/{labels}", 2 * len(pattern)).reshape(2, -1)
    order = np.lexsort((tie_keys, people.sessions, people.level, people.stratum))
    stratum = people.stratum[order]
    first = np.searchsorted(stratum, stratum)
    blocks = first + (np.arange(len(order)) - first) // block_size
    in_order = pattern[np.lexsort((block_keys, blocks))]
    if people.traits.size:
        _balance(in_order, people.traits[order], blocks if people.is_score else stratum)
    assigned = np.empty_like(in_order)
    assigned[order] = in_order
    return assigned


def _balance(assigned: np.ndarray, traits: np.ndarray, groups: np.ndarray) -> None:
    """Exchange people of one group between partitions for as long as that brings their traits nearer the mean."""
    traits = traits - traits.sum(axis=0) // len(traits)
    totals = np.array([traits[assigned == one].sum(axis=0) for one in range(assigned.max() + 1)])
    positions = np.arange(len(assigned))
    starts = np.maximum(np.searchsorted(groups, groups), positions - _SWAP_REACH)
    ends = np.minimum(np.searchsorted(groups, groups, side="right"), positions + _SWAP_REACH)
    for _ in range(_SWAP_ROUNDS):
        before = assigned.copy()
        for one, (start, end) in enumerate(zip(starts, ends, strict=True)):
            moved = traits[start:end] - traits[one]
            cost = (moved * (totals[assigned[one]] - totals[assigned[start:end]] + moved)).sum(axis=1)
            best = int(cost.argmin())
            if cost[best] < 0:
                other = start + best
                totals[assigned[one]] += moved[best]
                totals[assigned[other]] -= moved[best]
                assigned[one], assigned[other] = assigned[other], assigned[one]
        if (before == assigned).all():
            return


def _coded(name: str, values: pd.Series, person: np.ndarray) -> np.ndarray:
    """A covariate as integer columns, a row a person: its rank if it is a number, and a column for each category."""
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.count() == values.count() and numbers.nunique() > 5:
        rank = numbers.groupby(person).min().rank()
        return np.hstack([_standardised(np.c_[column]) for column in (rank.fillna(rank.mean()), rank.isna())])
    words = values.map(lambda value: "" if pd.isna(value) else str(value)).groupby(person).max()
    if words.nunique() > _MOST_LEVELS:
        raise UserError(f"Column '{name}' has over {_MOST_LEVELS} categories, too many to balance. Group them.")
    return _standardised(pd.get_dummies(words).to_numpy())


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Scaled together so that their variances add up to `_PRECISION` squared. Values must be multiples of a half."""
    whole = np.rint(2.0 * columns).astype(np.int64)
    centred = whole * _PRECISION - whole.sum(axis=0) * _PRECISION // len(whole)
    spread = isqrt(int((centred.astype(object) ** 2).sum()) // len(whole))
    return centred * _PRECISION // max(spread, 1)
