"""Making splits in which every partition resembles the cohort.

Each takes a participant id for every session, and leaves out people who have no label. Chance comes from SHAKE-256
and balance from integer sums, so no platform or numpy version changes the outcome.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd

from trimodal.errors import UserError
from trimodal.learning.target import Target, by_occurrence
from trimodal.splits.split import Fold, Split, some

_PRECISION = 1000
_MOST_LEVELS = 200
_SWAP_REACH = 100
_SWAP_ROUNDS = 10
Covariates = Mapping[str, Iterable[Any]]
"""For each name, a value for every session."""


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
    def of(cls, participants: Sequence[str], target: Target, covariates: Covariates) -> "People":
        if len(participants) != len(target.values):
            raise UserError(f"There are {len(participants)} participant ids for {len(target.values)} labels.")
        labelled = target.labelled
        names = [str(name) for name, known in zip(participants, labelled.tolist(), strict=True) if known]
        if not names:
            raise UserError("Nobody has a label, so no split can be made. Fill in the `label` or `score` column.")
        index = {name: number for number, name in enumerate(sorted(set(names)))}
        person, values = np.array([index[name] for name in names]), target.values[labelled]
        if target.unordered:  # so that the split does not depend on what the classes are called
            by_id = np.argsort(person, kind="stable")
            values[by_id] = by_occurrence(values[by_id])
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

    @cached_property
    def likeness(self) -> np.ndarray:
        """Ranks by stratum, then level, then sessions. People who are alike in all three share one."""
        order = np.lexsort(keys := np.stack([self.sessions, self.level, self.stratum]))
        ranks = np.zeros(len(order), dtype=int)
        ranks[order[1:]] = np.cumsum(np.diff(keys[:, order]).any(axis=0))
        return ranks

    @cached_property
    def label_digest(self) -> str:
        """Keys that followed from the seed alone would let anyone replay a published split, and read its labels."""
        ranks = np.searchsorted(np.sort(self.level), self.level)
        return hashlib.sha256(ranks.astype("<i8").tobytes()).hexdigest()

    def take(self, rows: np.ndarray) -> "People":
        return People(
            self.ids[rows], self.stratum[rows], self.level[rows], self.sessions[rows], self.traits[rows], self.is_score
        )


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
    tie_keys, block_keys = _random_keys(f"{key}/{people.label_digest}", 2 * len(pattern)).reshape(2, -1)
    order = _sorted_by(people.likeness, tie_keys)
    stratum = people.stratum[order]
    first = np.searchsorted(stratum, stratum)
    blocks = first + (np.arange(len(order)) - first) // block_size
    in_order = pattern[_sorted_by(blocks, block_keys)]
    if people.traits.size:
        _balance(in_order, people.traits[order], blocks if people.is_score else stratum)
    assigned = np.empty_like(in_order)
    assigned[order] = in_order
    return assigned


def _sorted_by(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """As `np.lexsort((keys, groups))` for distinct keys, in a fraction of its time: small integers sort by radix."""
    by_key = np.argsort(keys)
    return by_key[np.argsort(groups[by_key].astype(np.min_scalar_type(groups.max())), kind="stable")]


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


def make_split(
    participants: Sequence[str],
    target: Target,
    *,
    folds: int = 5,
    repeats: int = 5,
    seed: int = 0,
    balance: Covariates | None = None,
) -> Split:
    """Repeated k-fold, stratified on the target and balanced on the covariates."""
    if folds < 2 or repeats < 1:
        raise UserError(f"A split needs at least 2 folds and 1 repeat, not {folds} and {repeats}.")
    people = People.of(participants, target, balance or {})
    _check_enough(participants, target, len(people.ids), folds)
    made = []
    for repeat in range(1, repeats + 1):
        assigned = stratified_folds(people, folds, f"{seed}/{repeat}")
        made += [_fold(people.ids, assigned == fold, repeat, fold + 1) for fold in range(folds)]
    return Split("stratified", tuple(made), source=_source("k-fold", seed, balance))


def make_hold_out(
    participants: Sequence[str],
    target: Target,
    *,
    test: float = 0.2,
    dev: float = 0.0,
    repeats: int = 1,
    seed: int = 0,
    balance: Covariates | None = None,
) -> Split:
    """A stratified proportion of people held out for `test`. With one for `dev` too, fixed partitions."""
    if not (test > 0 and dev >= 0 and test + dev < 1):
        raise UserError(f"Test and dev are proportions, together below 1, such as 0.2; not {test} and {dev}.")
    if repeats < 1 or (dev and repeats > 1):
        raise UserError("A hold-out needs at least 1 repeat, and train, dev and test partitions exactly 1.")
    people = People.of(participants, target, balance or {})
    total, source = len(people.ids), _source("hold-out", seed, balance)
    tested, in_dev = round(test * total), round(dev * total)
    if min(tested, total - tested - in_dev, in_dev if dev else 2) < 2:
        raise UserError(f"Too few people: {total} with a label leave a partition under 2. Change the proportions.")
    drawn = [stratified_sample(people, tested, f"{seed}/{repeat}") for repeat in range(1, repeats + 1)]
    if dev:
        rest = people.take(~drawn[0])
        inner = _fold(rest.ids, stratified_sample(rest, in_dev, f"{seed}/dev"), 1, 1)
        partitions = {"train": inner.train, "dev": inner.test, "test": tuple(people.ids[drawn[0]])}
        return Split("hold-out", partitions=partitions, source=source)
    folds = tuple(_fold(people.ids, held, repeat, 1) for repeat, held in enumerate(drawn, 1))
    return Split("hold-out", folds, source=source)


def make_leave_one_out(participants: Sequence[str], target: Target, groups: pd.Series) -> Split:
    """A fold for each value of `groups`, such as the site, in alphabetical order."""
    ids, name = People.of(participants, target, {}).ids, groups.name
    found = pd.Series(groups.to_numpy(), index=list(map(str, participants))).groupby(level=0)
    counts = found.nunique()[ids]
    if (counts != 1).any():
        wrong, cause = (counts == 0, "no") if (counts == 0).any() else (counts > 1, "more than one")
        raise UserError(
            f"Participants {some(ids[wrong.to_numpy()])} have {cause} {name}. Leaving one {name} out needs exactly "
            "one for each person: correct the column, or remove their rows."
        )
    group = found.first()[ids].map(str).to_numpy()
    levels = sorted(set(group))
    if len(levels) < 2:
        raise UserError(f"Everybody has the {name} '{levels[0]}'. Leaving one {name} out needs at least two.")
    folds = tuple(_fold(ids, group == level, 1, number) for number, level in enumerate(levels, 1))
    return Split(f"leave-one-{name}-out", folds, source=f"Made by trimodal: a fold for each {name}.")


def keeping_together(
    make: Callable[[Sequence[str], Target], Split],
    participants: Sequence[str],
    target: Target,
    counted_as: Mapping[str, str],
) -> Split:
    """The split that `make` gives when people who share a recording are one person, the one in `counted_as`."""
    members: dict[str, list[str]] = {}
    for person in sorted({person for person, known in zip(participants, target.labelled, strict=True) if known}):
        if person in counted_as:
            members.setdefault(counted_as[person], []).append(person)
    try:
        return make([counted_as.get(person, person) for person in participants], target).expanded(members)
    except UserError as error:
        if len(largest := max(members.values(), key=len, default=[])) < 2:
            raise
        raise UserError(
            f"{error} People who share a recording count as one person, such as {some(largest)}. `trimodal check` "
            "lists those recordings: remove each from the people whose own it is not."
        ) from None


def _fold(ids: np.ndarray, tested: np.ndarray, repeat: int, number: int) -> Fold:
    return Fold(tuple(ids[~tested].tolist()), (), tuple(ids[tested].tolist()), repeat, number)


def _source(method: str, seed: int, balance: Covariates | None) -> str:
    return f"Made by trimodal: {method}, seed {seed}, balanced on {', '.join(['the target', *sorted(balance or ())])}."


def _check_enough(participants: Sequence[str], target: Target, people: int, folds: int) -> None:
    """Every fold must be able to test two classes, and to train on all of them."""
    ids = np.array(participants, dtype=object)
    counts = {name: len(set(ids[target.values == index])) for index, name in enumerate(target.classes)}
    counts = {name: count for name, count in counts.items() if count}
    most = sorted(counts.values())[-2:][0] if counts else people
    if most < folds:
        found = ", ".join(f"{count} in class '{name}'" for name, count in counts.items()) or f"{people} with a score"
        fewer = f", or use at most {most} folds (--set split.folds={most})" if most > 1 else ""
        needed = (
            f"{folds} of each class" if len(counts) == 2 else f"{folds} in each of two classes" if counts else folds
        )
        raise UserError(f"Too few people for {folds} folds: {found}, where {needed} are needed. Add people{fewer}.")
    if single := [name for name, count in counts.items() if count == 1]:
        raise UserError(
            f"Too few people for the folds: class '{single[0]}' has only one, who cannot be both learnt from and "
            "tested. Merge it with another class, or empty that label."
        )
