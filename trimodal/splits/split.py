"""Who is trained on and who is scored."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np

from trimodal.errors import UserError, suggest
from trimodal.summary import Summarised, listed

PARTITIONS = ("train", "dev", "test")
ROLES = ("train", "validation", "test")


@dataclass(frozen=True)
class Fold:
    """Participant ids in three disjoint partitions.

    Parameters
    ----------
    train : tuple of str
        The people who are trained on.
    validation : tuple of str
        People who join training, or serve for early stopping, as `split.validation` says.
    test : tuple of str
        The people who are scored.
    repeat : int
        The number of its repeat.
    number : int
        Its number within that repeat.
    """

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]
    repeat: int = 1
    number: int = 1

    @property
    def partitions(self) -> dict[str, tuple[str, ...]]:
        """The three partitions, by name."""
        return dict(zip(ROLES, (self.train, self.validation, self.test), strict=True))

    @property
    def place(self) -> str:
        """Which fold it is, for messages."""
        return f"fold {self.number}" if self.repeat == 1 else f"repeat {self.repeat}, fold {self.number}"


@dataclass(frozen=True, repr=False)
class Split(Summarised):
    """Who is trained on and who is scored. It is also a scikit-learn cross-validator.

    It has either folds or fixed partitions. A person in two partitions is a `UserError`.

    Parameters
    ----------
    name : str
        Its name in messages and reports.
    folds : tuple of Fold
        The folds of a cross-validation or a hold-out.
    partitions : dict
        The ids in `train`, `dev` and `test`.
    source : str
        Where it comes from, with credit.
    keyed_by : str
        Whether people go by their ids, or by a checksum of their recordings.
    """

    name: str
    folds: tuple[Fold, ...] = ()
    partitions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    source: str = ""
    keyed_by: Literal["id", "checksum"] = "id"

    def __post_init__(self) -> None:
        if bool(self.folds) == bool(self.partitions):
            raise UserError(f"Split '{self.name}' must list people either in folds or in partitions.")
        if self.partitions:
            self._check_partitions()
        else:
            self._check_folds()

    def _summary(self) -> tuple[str, dict[str, str]]:
        if len(self.folds) < 2:
            return self.describe(), {"source": self.source}
        sizes = {}
        for role in ROLES:
            counts = [len(fold.partitions[role]) for fold in self.folds]
            span = " to ".join(map(str, sorted({min(counts), max(counts)})))
            sizes[role] = f"{span} people in a fold" if max(counts) else ""
        return self.describe(), {**sizes, "source": self.source}

    @cached_property
    def participants(self) -> list[str]:
        """Everyone whom it lists, sorted."""
        in_folds = (people for fold in self.folds for people in fold.partitions.values())
        return sorted(set().union(*self.partitions.values(), *in_folds))

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of who is where. The name, the source and the order of people do not count."""
        text = json.dumps(self.assignments(), sort_keys=True, separators=(",", ":"))
        return "sha256:" + hashlib.sha256(text.encode()).hexdigest()

    def assignments(self) -> dict[str, Any]:
        """Say who is where.

        Returns
        -------
        dict
            JSON values in one fixed order.
        """
        if self.partitions:
            named = {name: sorted(self.partitions[name]) for name in PARTITIONS if self.partitions.get(name)}
            return {"keyed_by": self.keyed_by, "partitions": named}
        folds = [
            {"repeat": fold.repeat, "fold": fold.number} | {role: sorted(ids) for role, ids in fold.partitions.items()}
            for fold in sorted(self.folds, key=lambda fold: (fold.repeat, fold.number))
        ]
        return {"keyed_by": self.keyed_by, "folds": folds}

    def scored(self, final: bool) -> tuple[tuple[Fold, ...], str]:
        """Give the folds that a run goes through.

        Parameters
        ----------
        final : bool
            With train, dev and test partitions: train on train and dev, and score test. Otherwise dev is scored.

        Returns
        -------
        tuple
            The folds, and what they score: `cross-validation`, `dev` or `test`.
        """
        if self.folds:
            return self.folds, "cross-validation" if len(self.folds) > 1 else "test"
        train, dev, test = (tuple(self.partitions.get(name, ())) for name in PARTITIONS)
        if final and not test:
            raise UserError(f"Split '{self.name}' has nobody in its test partition. Drop --final, to score dev.")
        if not final and not dev:
            raise UserError(
                f"Split '{self.name}' has nobody in a dev partition, and its test partition is kept from trial runs. "
                "Add --final (in Python, final=True) to fit on train and score test."
            )
        return ((Fold(tuple(sorted(train + dev)), (), test),), "test") if final else ((Fold(train, (), dev),), "dev")

    def describe(self) -> str:
        """Describe the split in a phrase.

        Returns
        -------
        str
            Its name, its shape and its number of people.
        """
        if len(self.folds) > 1:
            repeats = Counter(fold.repeat for fold in self.folds)
            shape = f"{max(repeats.values())} folds" if len(repeats) < len(self.folds) else "a hold-out"
            shape = f"{len(repeats)} repeats of {shape}" if len(repeats) > 1 else shape
            return f"{self.name}: {shape}, {len(self.participants)} people"
        named = self.folds[0].partitions if self.folds else {name: self.partitions.get(name, ()) for name in PARTITIONS}
        return f"{self.name}: {', '.join(f'{len(people)} {name}' for name, people in named.items() if people)} people"

    def renamed(self, names: Mapping[str, str], keyed_by: Literal["id", "checksum"]) -> "Split":
        """Call the people otherwise.

        Parameters
        ----------
        names : dict
            The new name of each person. One who is not listed keeps theirs.
        keyed_by : str
            Whether the new names are an `id` or a `checksum`.

        Returns
        -------
        Split
            The same split under the new names.
        """
        return replace(self.expanded({person: [name] for person, name in names.items()}), keyed_by=keyed_by)

    def expanded(self, members: Mapping[str, Iterable[str]]) -> "Split":
        """Replace ids by those that they stand for.

        Parameters
        ----------
        members : dict
            For each id, the ids that take its place.

        Returns
        -------
        Split
            The same split of those people.
        """

        def change(people: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(sorted(member for person in people for member in members.get(person, [person])))

        folds = tuple(
            Fold(change(fold.train), change(fold.validation), change(fold.test), fold.repeat, fold.number)
            for fold in self.folds
        )
        partitions = {name: change(people) for name, people in self.partitions.items()}
        return replace(self, folds=folds, partitions=partitions)

    def rows(self, participants: Iterable[Any], final: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
        """Find each fold's training and test rows in a table. Validation people are trained on.

        Parameters
        ----------
        participants : iterable
            The participant id of each row.
        final : bool
            With train, dev and test partitions: train on train and dev, and score test. Otherwise dev is scored.

        Returns
        -------
        list of tuple
            For each fold, the positions of its training rows and of its test rows.
        """
        ids = list(map(str, participants))
        check_split_ids(self, ids)
        pairs = []
        for fold in self.scored(final)[0]:
            groups = {*fold.train, *fold.validation}, set(fold.test)
            train, test = (np.flatnonzero([person in group for person in ids]) for group in groups)
            if not len(train) or not len(test):
                raise UserError(
                    f"Split '{self.name}', {fold.place}: the data have none of its "
                    f"{'test' if len(train) else 'training'} people. Pass the rows of the whole cohort."
                )
            pairs.append((train, test))
        return pairs

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Give the folds as a scikit-learn cross-validator does.

        Parameters
        ----------
        X : array, optional
            The features. Only their length is checked.
        y : array, optional
            Not used. It is there for scikit-learn.
        groups : array
            The participant id of each row.

        Returns
        -------
        iterator of tuple
            For each fold, the positions of its training rows and of its test rows.
        """
        if groups is None:
            raise UserError("A split needs to know whose each row is: pass the participant ids as groups=.")
        if X is not None and (count := X.shape[0] if hasattr(X, "shape") else len(X)) != len(groups):
            raise UserError(f"X has {count} rows, but groups has {len(groups)}. Pass a participant id for each row.")
        return iter(self.rows(groups))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X : array, optional
            Not used. It is there for scikit-learn.
        y : array, optional
            Not used. It is there for scikit-learn.
        groups : array, optional
            Not used. It is there for scikit-learn.

        Returns
        -------
        int
            The number of folds over all repeats.
        """
        return len(self.folds) or 1

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn for `groups`, where its metadata routing is on.

        Returns
        -------
        MetadataRequest
            The request.
        """
        from sklearn.model_selection import GroupKFold

        return GroupKFold().get_metadata_routing()

    def _check_partitions(self) -> None:
        for name in self.partitions:
            if name not in PARTITIONS:
                raise UserError(f"Split '{self.name}' has an unknown partition '{name}'. {suggest(name, PARTITIONS)}")
        _refuse_overlap(f"Split '{self.name}'", self.partitions)
        if not self.partitions.get("train") or not (self.partitions.get("dev") or self.partitions.get("test")):
            raise UserError(f"Split '{self.name}' needs people in train, and in dev or test. Add the missing ones.")

    def _check_folds(self) -> None:
        tests: dict[int, dict[str, tuple[str, ...]]] = {}
        for fold in self.folds:
            place, earlier = f"Split '{self.name}', {fold.place}", tests.setdefault(fold.repeat, {})
            _refuse_overlap(place, fold.partitions)
            if not fold.train or not fold.test:
                raise UserError(f"{place}: nobody is in {'test' if fold.train else 'train'}. Every fold needs both.")
            tested = f"the test people of {fold.place}"
            if tested in earlier:
                raise UserError(f"{place} is listed twice. Give each fold of a repeat its own number.")
            earlier[tested] = fold.test
        for by_fold in tests.values():
            _refuse_overlap(f"Split '{self.name}'", by_fold, "Test each person once, or number the repeats.")


def id_key(participant: str) -> str:
    """Equal for ids that differ only as typing and spreadsheets make them: in case, leading zeros or a final `.0`."""
    return unicodedata.normalize("NFC", participant).strip().casefold().removesuffix(".0").lstrip("0")


def check_split_ids(split: Split, participants: Iterable[str]) -> None:
    """Refuse ids that fit nobody in the split, or that differ from the split's in spelling alone."""
    known, present = set(split.participants), set(participants)
    unlisted = {id_key(person): person for person in sorted(present - known)}
    for person in sorted(known - present):
        if (twin := unlisted.get(id_key(person))) is not None:
            lost = person.lstrip("0") == twin.lstrip("0")
            cause = " The leading zeros were lost, as happens in spreadsheets: save the ids as text." if lost else ""
            raise UserError(
                f"Split '{split.name}' lists participant '{person}', but the data have '{twin}'.{cause} "
                "Write the ids alike in both."
            )
    if known.isdisjoint(present):
        raise UserError(
            f"Split '{split.name}' lists nobody who is in the data: its ids are like {some(known, 3)}, and the "
            f"data's like {some(present, 3)}. Use this corpus's split, or make one with `trimodal split make`."
        )


def some(people: Iterable[str], most: int = 5) -> str:
    """A few ids, for a message."""
    return listed([f"'{person}'" for person in sorted(people)], most)


def _refuse_overlap(
    place: str, partitions: Mapping[str, tuple[str, ...]], fix: str = "Keep each person in one partition."
) -> None:
    if len(set().union(*partitions.values())) == sum(map(len, partitions.values())):
        return
    first, *others = sorted(person for person, count in Counter(chain(*partitions.values())).items() if count > 1)
    where = [name for name, people in partitions.items() if first in people]
    cause = f"overlap: participant '{first}' is in both {where[0]} and {where[-1]}"
    if len(where) == 1:
        cause = f"participant '{first}' is listed twice in {where[0]}"
    raise UserError(f"{place}: {cause}{f' (also listed twice: {some(others)})' if others else ''}. {fix}")
