"""Making splits. Each takes a participant id for every session, and leaves out people who have no label."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trimodal.errors import UserError
from trimodal.learning.target import Target
from trimodal.splits.split import Fold, Split, some
from trimodal.splits.stratify import People, stratified_folds, stratified_sample

Covariates = Mapping[str, Iterable[Any]]
"""For each name, a value for every session."""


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
    for wrong, cause in ((counts == 0, "no"), (counts > 1, "more than one")):
        if wrong.any():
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
    for name, count in counts.items():
        if count == 1:
            raise UserError(
                f"Too few people for the folds: class '{name}' has only one, who cannot be both learnt from and "
                "tested. Merge it with a neighbouring class, or empty that label."
            )
