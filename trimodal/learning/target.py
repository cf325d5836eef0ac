"""What is predicted."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from pydantic import field_validator

from trimodal.components import Settings, one_or_several

Kind = Literal["binary", "ordered", "categories", "score"]


class TargetSettings(Settings):
    """Which column is predicted, and what it means."""

    column: str | None = None
    """Default: `label` if there is one, else `score`."""
    kind: Kind | None = None
    """Default: `score` for a numeric column other than `label` that has no cut-off; else by the number of classes.
    `categories` are three or more classes with no order, such as control, depression and bipolar."""
    cutoff: float | list[float] | None = None
    """Makes classes from a score: at or above it is positive. Several give ordered classes."""
    positive: str | float | None = None
    """The positive class, where the labels do not make it plain."""
    classes: list[str | float] | None = None
    """Ordered classes, from lowest to highest, where the labels do not make the order plain. With
    `kind = "categories"`, the classes that may occur, in the order in which they are shown."""
    instrument: str | None = None
    """What measured the target, such as `PHQ-8`. A known rating scale brings its range."""
    range: tuple[float, float] | None = None
    """The instrument's lowest and highest score. A score outside it is an error."""
    missing: list[float | str] | None = None
    """Values that mean unknown, such as 999. In other columns they count where they stand apart from the rest."""
    accept: list[float | str] | None = None
    """Values that look like missing codes but are real, in the target or in any other column."""

    _as_lists = field_validator("missing", "accept", mode="before")(one_or_several)


@dataclass(frozen=True, eq=False)
class Target:
    kind: Kind
    values: np.ndarray
    """For each session its score, or the index of its class; NaN if it has no label."""
    classes: tuple[str, ...] = ()
    """From lowest to highest; of two, the second is the positive one. The order of categories means nothing."""
    settings: TargetSettings = field(default_factory=TargetSettings)

    @property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def width(self) -> int:
        """Columns of a prediction: a probability for each class, or one score."""
        return len(self.classes) or 1

    @property
    def unordered(self) -> bool:
        return self.kind == "categories"

    @property
    def strata(self) -> np.ndarray:
        """The values, to sort people by. Categories are numbered as they occur, so that their names do not count."""
        return by_occurrence(self.values) if self.unordered else self.values

    def occurrence_ranks(self) -> np.ndarray:
        """For each class, its place among the classes as they first occur. Absent classes come last."""
        return by_occurrence(np.r_[self.values[self.labelled], np.arange(self.width)])[-self.width :].astype(int)

    def contrasts(self) -> np.ndarray:
        """Sessions x categories: centred indicators, with unit variance in every direction in which they vary."""
        prior = self.prior()
        return ((self.values[:, None] == np.arange(self.width)) - prior) * inverse_root(prior)

    def prior(self) -> np.ndarray:
        """The prediction of one who knows the labels alone: each class's proportion, or the mean score."""
        if self.kind == "score":
            return self.values.mean(keepdims=True)
        return np.bincount(self.values.astype(int), minlength=self.width) / len(self.values)

    def take(self, rows: np.ndarray) -> "Target":
        return replace(self, values=self.values[rows])

    def describe(self) -> str:
        """A phrase for the plan and the report."""
        settings = self.settings
        name = settings.instrument or f"column '{settings.column}'"
        if settings.range:
            name += f" (range {settings.range[0]:g} to {settings.range[1]:g})"
        if self.kind == "score":
            return f"{name}, as a score"
        if self.kind != "binary":
            return f"{name}, as {'unordered' if self.unordered else 'ordered'} classes {', '.join(self.classes)}"
        return f"{name}, positive class '{self.classes[1]}' against '{self.classes[0]}'"


def by_occurrence(classes: np.ndarray) -> np.ndarray:
    """Classes numbered from 0 as they first occur. NaN stays."""
    _, firsts, positions = np.unique(classes, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(np.where(np.isnan(classes[firsts]), len(classes), firsts)))
    return np.where(np.isnan(classes), np.nan, ranks[positions])


def outcomes_of(values: np.ndarray, unordered: bool) -> list[np.ndarray]:
    """Labels as numbers that can be correlated with: themselves, or each category that occurs against the rest."""
    if not unordered:
        return [values]
    return [1.0 * (values == category) for category in dict.fromkeys(values.tolist())]


def inverse_root(prior: np.ndarray) -> np.ndarray:
    """Zero for a class that does not occur."""
    return 1 / np.sqrt(np.where(prior > 0, prior, np.inf))
