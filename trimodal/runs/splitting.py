"""Choosing a run's split, and matching it to the people of a corpus."""

from pathlib import Path

from trimodal.corpora.corpus import Corpus
from trimodal.errors import UserError
from trimodal.learning.target import Target
from trimodal.runs.split_keys import resolve_keys
from trimodal.splits.make import make_split
from trimodal.splits.read import read_split
from trimodal.splits.split import Split, some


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
    listed, present = set(split.participants), set(corpus.participants)
    unlisted = {_loosely(person): person for person in sorted(present - listed)}
    for person in sorted(listed - present):
        if twin := unlisted.get(_loosely(person)):
            zeros = person.lstrip("0") == twin.lstrip("0")
            cause = "Leading zeros were lost, as spreadsheets do: save the ids as text, and" if zeros else "Please"
            raise UserError(
                f"Split '{split.name}' lists participant '{person}', but the data have '{twin}'. "
                f"{cause} write the ids alike in both."
            )
    if listed.isdisjoint(present):
        raise UserError(
            f"Split '{split.name}' lists nobody who is in the data: its ids are like {some(listed, 3)}, and the data's "
            f"like {some(present, 3)}. Use the split of this corpus, or make one with `trimodal split make`."
        )
    return split


def _loosely(person: str) -> str:
    return person.strip().casefold().removesuffix(".0").lstrip("0")
