"""The recipe's `[analyses]` table."""

from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from trimodal.components import Settings

MOST_TASKS = 6


class TaskSettings(Settings):
    """Task ablation: systems are trained and tested again on every combination of the data's tasks."""

    systems: list[str] = []
    """Systems, or fusion rules by name. Default: the primary system."""
    only: list[str] = Field([], max_length=MOST_TASKS)
    """The tasks to combine; items of other tasks are left out. Default: all."""
    metric: Literal["auc", "macro_f1", "accuracy", "balanced_accuracy", "mae", "rmse", "ccc"] | None = None
    """What the combinations are ranked by. Default: the metric of the increments."""


class AttributionSettings(Settings):
    """Which features a network's outputs rest on, for the test people of the first repeat."""

    system: str | None = None
    """A system, or a fusion rule by name, that is a network. Default: a small MLP on all the named features."""
    seeds: int = Field(5, ge=2, le=100)
    """How many times it is trained in each fold."""
    by_task: bool = False
    """Also train and explain it on each task alone."""
    top: PositiveInt = 10
    """How many features of each class the report lists."""


class Figure(Settings):
    """One published figure."""

    system: str
    """The system of this run that it stands beside."""
    metric: str = "macro_f1"
    """As in `metrics.csv`; `binary_accuracy` and the like for the result derived from ordered classes."""
    value: float
    """As published."""
    sd: float | None = None
    """Its published standard deviation over folds."""
    note: str = ""
    """What a reader must know to compare it."""


class Publication(Settings):
    """Figures from one source. They are shown as published, and never as results of the run."""

    source: str
    """Who published them, and on which data."""
    figures: list[Figure]
    """An inline table for each."""


class AnalysisSettings(Settings):
    """Further analyses. Each adds tables and a section of the report, and leaves `metrics.csv` as it is."""

    cost: bool = False
    """Print the expected cost with the plan."""
    face_first: bool = False
    """Print what the face adds before the scores."""
    score: bool = False
    """Where the target is classes and the data have a score too, also fit and test every system on the score."""
    binary: bool = False
    """For ordered classes, also score the lowest class against the others."""
    optimistic: bool = False
    """Also choose grid-searched fusion weights and feature counts on the test people, to show how that inflates."""
    learning_curve: bool = False
    """Also fit the primary system on a quarter, a half and three quarters of the training people."""
    targets: list[str] = []
    """Further columns, such as a questionnaire's items, for which the same systems are fitted on the same split."""
    tasks: TaskSettings | None = None
    """Task ablation; `true` takes its defaults."""
    attribution: AttributionSettings | None = None
    """Feature attribution; `true` takes its defaults."""
    published: dict[str, Publication] = {}
    """A table for each source of published figures."""

    @field_validator("tasks", "attribution", mode="before")
    @classmethod
    def _switched(cls, given: object) -> object:
        if given is True:
            return {}
        return None if given is False or given == "none" else given
