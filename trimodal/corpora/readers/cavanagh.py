"""OpenNeuro's ds003478, a BIDS dataset whose groups follow from a questionnaire's score."""

from dataclasses import replace

from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.readers.base import Record
from trimodal.corpora.readers.bids import Bids, raw_recordings
from trimodal.corpora.tree import Tree
from trimodal.learning.target import TargetSettings

_COLUMNS = {b"bdi", b"stai", b"scid", b"hamd"}
_HIGHEST_LOW, _LOWEST_HIGH, _HIGHEST_SCORE = 7, 13, 63
_SEXES = {"1": "female", "2": "male"}
_INVALID = "sub-038"
_ORIGINAL, _REPEAT = "sub-107_task-Rest_run-01_", "sub-107_task-Rest_run-02_"
_NOTE = (
    f"The label is a BDI of {_LOWEST_HIGH} or more against one of {_HIGHEST_LOW} or less, and no diagnosis. "
    "Students were recruited from the two ends of the scale, which is easier than screening everyone."
)


class Ds003478(Bids):
    """Cavanagh's resting EEG of students with a high or a low score on the Beck Depression Inventory."""

    title = "ds003478"
    holds_any_corpus = False

    def recognises(self, tree: Tree) -> bool:
        """Its names are those of any BIDS dataset, so the columns of `participants.tsv` decide."""
        homes = {file.folders[:-2] for _, file in tree.matching(r"sub-\d{3}_task-Rest_run-\d+_.*")}
        listings = (file for _, file in tree.matching(r"participants\.tsv") if file.folders in homes)
        return any(set(file.content().lower().partition(b"\n")[0].split()) >= _COLUMNS for file in listings)

    def completed(self, record: Record) -> Record:
        score, label = record.get("BDI"), None
        if not (isinstance(score, int | float) and 0 <= score <= _HIGHEST_SCORE):
            score = None
        elif not _HIGHEST_LOW < score < _LOWEST_HIGH:
            label = "high" if score >= _LOWEST_HIGH else "low"
        sex = record.get("sex")
        return record | {"label": label, "score": score, "sex": _SEXES.get(str(sex), sex)}

    def read(self, tree: Tree) -> Corpus:
        if not raw_recordings(tree):  # a DataLad clone holds links until the files are fetched
            return Corpus([])
        corpus, items = super().read(tree), []
        problems = [problem for problem in corpus.problems if problem.participant != _INVALID]
        has_original = any(_ORIGINAL in item.place for item in corpus.items)
        for item in corpus.items:
            if item.participant == _INVALID:
                reason = "the dataset's author marks this participant as invalid"
                problems.append(Problem(item.participant, item.place, reason))
            elif has_original and _REPEAT in item.place:
                reason = "it is a copy of this person's first run, which is read once"
                problems.append(item.problem(reason, "eeg", excludes=False))
            else:
                items.append(item)
        target = TargetSettings(column="label", positive="high", instrument="BDI")
        return replace(corpus, items=items, target=target, problems=problems, notes=[_NOTE])
