"""Dealing people to sides so that every side resembles the cohort.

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
    turn = np.argsort(_lots(f"{key}/folds", folds), kind="stable")
    return _deal(people, turn[np.arange(len(people.ids)) % folds], folds, key)


def stratified_sample(people: People, count: int, key: str) -> np.ndarray:
    """Whether each person is among `count` who are drawn evenly from the cohort."""
    total = len(people.ids)
    pattern = np.diff((np.arange(total + 1) * count + total // 2) // total)
    return _deal(people, pattern, -(-total // min(count, total - count)), key).astype(bool)


def _lots(key: str, count: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_256(key.encode()).digest(8 * count), dtype="<u8")


def _deal(people: People, pattern: np.ndarray, hand: int, key: str) -> np.ndarray:
    """Line people up by likeness, give them the sides of `pattern`, and shuffle those within each `hand` of them."""
    # Lots that followed from the seed alone would let anyone replay the deal of a published split, and read the labels.
    ranks = np.searchsorted(np.sort(people.level), people.level)
    labels = hashlib.sha256(ranks.astype("<i8").tobytes()).hexdigest()
    tie_lots, hand_lots = _lots(f"{key}/{labels}", 2 * len(pattern)).reshape(2, -1)
    line = np.lexsort((tie_lots, people.sessions, people.level, people.stratum))
    stratum = people.stratum[line]
    first = np.searchsorted(stratum, stratum)
    hands = first + (np.arange(len(line)) - first) // hand
    dealt = pattern[np.lexsort((hand_lots, hands))]
    if people.traits.size:
        _even_out(dealt, people.traits[line], hands if people.is_score else stratum)
    sides = np.empty_like(dealt)
    sides[line] = dealt
    return sides


def _even_out(sides: np.ndarray, traits: np.ndarray, groups: np.ndarray) -> None:
    """Exchange people of one group between sides for as long as that brings the sides' traits nearer the mean."""
    traits = traits - traits.sum(axis=0) // len(traits)
    totals = np.array([traits[sides == side].sum(axis=0) for side in range(sides.max() + 1)])
    positions = np.arange(len(sides))
    starts = np.maximum(np.searchsorted(groups, groups), positions - _SWAP_REACH)
    ends = np.minimum(np.searchsorted(groups, groups, side="right"), positions + _SWAP_REACH)
    for _ in range(_SWAP_ROUNDS):
        before = sides.copy()
        for one, (start, end) in enumerate(zip(starts, ends, strict=True)):
            moved = traits[start:end] - traits[one]
            cost = (moved * (totals[sides[one]] - totals[sides[start:end]] + moved)).sum(axis=1)
            best = int(cost.argmin())
            if cost[best] < 0:
                other = start + best
                totals[sides[one]] += moved[best]
                totals[sides[other]] -= moved[best]
                sides[one], sides[other] = sides[other], sides[one]
        if (before == sides).all():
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
