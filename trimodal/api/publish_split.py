"""Publishing a split of a corpus."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.layouts import how_released_ids_reveal
from trimodal.errors import UserError
from trimodal.learning.target import Target
from trimodal.pipeline.split_keys import keys_of
from trimodal.pipeline.splitting import matched, people_by_class, target_if_any
from trimodal.splits.publish import folds_narrow_labels, how_ids_reveal, write_publication
from trimodal.splits.read import read_split
from trimodal.splits.split import Split
from trimodal.splits.stratify import People

_FIX = "Publish with --keyed, which lists checksums of the recordings in place of ids."


def publish_split(
    split: Split | str | Path,
    out: str | Path,
    corpus: Corpus | None = None,
    *,
    target: Target | None = None,
    keyed: bool = False,
    name: str | None = None,
) -> list[str]:
    """Write a folder with the split, its checksum and a card of counts, and return what to know before sharing it.

    With `keyed`, checksums of the corpus's recordings stand in for the ids. `target` defaults to the corpus's own.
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
    write_publication(split, Path(out), classes)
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
