"""The split of a corpus: choosing one, making one, and matching one to its people."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.identity import check_split_ids
from trimodal.corpora.labels import resolve_target
from trimodal.errors import UserError
from trimodal.learning.target import Target, TargetSettings
from trimodal.pipeline.split_keys import resolve_keys
from trimodal.splits.make import make_hold_out, make_leave_one_out, make_split
from trimodal.splits.read import read_split
from trimodal.splits.split import Split
from trimodal.tables import normalise_name


def choose_split(
    corpus: Corpus, target: Target, given: Split | str | Path | None, folds: int, repeats: int, seed: int
) -> Split:
    """The given split, else the corpus's released one, else a new one. It may list people whom the data lack."""
    split = corpus.split if given is None else given
    if split is None:
        return make_split(corpus.sessions["participant"].tolist(), target, folds=folds, repeats=repeats, seed=seed)
    return matched(split, corpus)


def matched(split: Split | str | Path, corpus: Corpus) -> Split:
    """The split in the ids of this corpus. Ids that fit nobody, or that are only spelt differently, are an error."""
    split = split if isinstance(split, Split) else read_split(split)
    if split.keyed_by == "checksum":
        return resolve_keys(split, corpus)
    check_split_ids(split, corpus.participants)
    return split


def split_corpus(
    corpus: Corpus,
    *,
    target: Target | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    test: float | None = None,
    dev: float | None = None,
    leave_out: str | None = None,
    balance: Sequence[str] = (),
    seed: int = 0,
) -> Split:
    """A new split of a corpus's labelled people, balanced on the target and on the columns in `balance`.

    By default five repeats of 5-fold. With a `test` share, a hold-out; with a `dev` share too, fixed partitions.
    With the name of a column as `leave_out`, a fold for each of its values.
    """
    participants, target = corpus.sessions["participant"].tolist(), target or resolve_target(corpus)
    held_out = test is not None or dev is not None
    if leave_out is not None:
        if held_out or balance or folds is not None or repeats is not None:
            raise UserError("--leave-out fixes every fold. Drop --folds, --repeats, --test, --dev and --balance.")
        return make_leave_one_out(participants, target, corpus.column(normalise_name(leave_out), strict=True))
    covariates = {name: corpus.column(name) for name in map(normalise_name, balance)}
    given = {"folds": folds, "repeats": repeats, "test": test, "dev": dev}
    shape: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if held_out and folds is not None:
        raise UserError("--test and --dev make a hold-out, which has no folds. Drop them, or drop --folds.")
    return (make_hold_out if held_out else make_split)(participants, target, seed=seed, balance=covariates, **shape)


def target_if_any(corpus: Corpus, asked: TargetSettings | None = None) -> Target | None:
    """None for data that have no labels, unless a target is asked for."""
    known = asked not in (None, TargetSettings()) or {"label", "score", corpus.target.column} & set(corpus.columns)
    return resolve_target(corpus, asked) if known else None


def people_by_class(corpus: Corpus, target: Target) -> dict[str, set[str]]:
    """Who has a session of each class. A score has no classes."""
    ids = corpus.sessions["participant"]
    return {name: set(ids[target.values == index]) for index, name in enumerate(target.classes)}
