"""Making a split of a corpus, and publishing one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.identity import find_copies
from trimodal.corpora.labels import resolve_target
from trimodal.corpora.layouts import how_released_ids_reveal
from trimodal.errors import UserError
from trimodal.learning.target import Target
from trimodal.pipeline.splitting import keys_of, matched, people_by_class, target_if_any
from trimodal.report.shareable.names import shareable_corpus_name
from trimodal.splits.make import People, keeping_together, make_hold_out, make_leave_one_out, make_split
from trimodal.splits.publish import folds_narrow_labels, how_ids_reveal, write_publication
from trimodal.splits.read import read_split
from trimodal.splits.split import Split
from trimodal.tables import normalise_name

_FIX = "Publish with --keyed, which lists checksums of the recordings in place of ids."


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
    """Make a split of a corpus's labelled people, balanced on the target.

    People who share a recording stay together. By default it is five repeats of 5-fold cross-validation.

    Parameters
    ----------
    corpus : Corpus
        The corpus, as `load` gives it.
    target : Target, optional
        The labels, where they are not the corpus's default ones.
    folds : int, optional
        The number of folds.
    repeats : int, optional
        The number of repeats.
    test : float, optional
        Make a hold-out with this proportion of the people in test.
    dev : float, optional
        Make fixed partitions with this proportion of the people in dev.
    leave_out : str, optional
        Make a fold for each value of this column, such as `site`.
    balance : sequence of str
        Further columns to balance the partitions on.
    seed : int
        The seed of every random choice.

    Returns
    -------
    Split
        The new split.
    """
    participants, target = corpus.sessions["participant"].tolist(), target or resolve_target(corpus)
    held_out = test is not None or dev is not None
    if leave_out is not None:
        if held_out or balance or folds is not None or repeats is not None:
            raise UserError("--leave-out fixes every fold. Drop --folds, --repeats, --test, --dev and --balance.")
        make = partial(make_leave_one_out, groups=corpus.column(leave_out.strip(), strict=True))
        return keeping_together(make, participants, target, find_copies(corpus).counted_as)
    covariates = {normalise_name(name): corpus.column(name.strip()) for name in balance}
    given = {"folds": folds, "repeats": repeats, "test": test, "dev": dev}
    shape: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if held_out and folds is not None:
        raise UserError("--test and --dev make a hold-out, which has no folds. Drop them, or drop --folds.")
    make = partial(make_hold_out if held_out else make_split, seed=seed, balance=covariates, **shape)
    return keeping_together(make, participants, target, find_copies(corpus).counted_as)


def publish_split(
    split: Split | str | Path,
    out: str | Path,
    corpus: Corpus | None = None,
    *,
    target: Target | None = None,
    keyed: bool = False,
    name: str | None = None,
    title: str | None = None,
) -> list[str]:
    """Write a folder with a split, its checksum and a card of counts.

    Parameters
    ----------
    split : Split, str or Path
        A split, the name of a shipped one, or its file or published folder.
    out : str or Path
        The folder to write.
    corpus : Corpus, optional
        The corpus, for the counts of classes and to check whether ids reveal labels.
    target : Target, optional
        The labels, where they are not the corpus's default ones.
    keyed : bool
        List checksums of the corpus's recordings in place of the ids.
    name : str, optional
        The published name. By default, the split's own.
    title : str, optional
        The name of the corpus, for the card.

    Returns
    -------
    list of str
        What to know before sharing the folder.
    """
    split = split if isinstance(split, Split) else read_split(split)
    split = replace(split, name=name or split.name)
    classes: dict[str, set[str]] = {}
    people = None
    if corpus is not None:
        ours = matched(split, corpus)
        target = target or target_if_any(corpus)
        sessions = corpus.sessions["participant"]
        if target and (rows := np.flatnonzero(sessions.isin(ours.participants) & target.labelled)).size:
            people = People.of(sessions.iloc[rows].tolist(), target.take(rows), {})
            classes = people_by_class(corpus, target) if split.keyed_by == "id" else {}
    if keyed and split.keyed_by == "id":
        if corpus is None:
            raise UserError("Checksums are taken from the recordings, so --keyed needs the corpus: add --data.")
        keys = keys_of(split.participants, corpus)
        split = split.renamed(keys, "checksum")
        classes = {label: {keys[person] for person in held & keys.keys()} for label, held in classes.items()}
    if not title and corpus is not None:
        title = (
            shareable_corpus_name(corpus.layout, corpus.origin) or f"unnamed, of {len(corpus.participants):,} people"
        )
    about = {"Corpus": title or "", "Target": target.describe() if target else ""}
    write_publication(split, Path(out).expanduser(), classes, about)
    return _cautions(split, people) if split.keyed_by == "id" else []


def _cautions(split: Split, people: People | None) -> list[str]:
    if cause := how_released_ids_reveal(split.participants) or how_ids_reveal(split.participants, people):
        return [f"Warning: the ids alone reveal the label: {cause}. {_FIX}"]
    cautions = []
    if people is None:
        cautions.append("Note: the ids were not compared with any labels. Give labelled --data for that.")
    if folds_narrow_labels(split):
        cautions.append(
            f"Note: with only {len(split.participants)} people, a search could work labels out from a stratified "
            f"split. Does anyone outside the study know who has which id? Then publish with --keyed."
        )
    return cautions
