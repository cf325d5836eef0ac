"""The recipe's `[evidence]` table."""

from typing import Annotated

from pydantic import Field, field_validator

from trimodal.components import Settings

ALPHA = 0.05
"""The level of every test; intervals cover the rest."""


class EvidenceSettings(Settings):
    """Intervals and tests."""

    bootstrap: int = Field(2000, ge=100, le=100_000)
    """Resamples of the participants behind each interval."""
    permutations: int = Field(999, ge=0, le=1_000_000)
    """The most shuffles behind each permutation test; 0 skips the tests."""
    prevalence: list[Annotated[float, Field(gt=0, lt=1)]] = [0.05, 0.2]
    """The proportions of positives, one or several, at which predictive values are given."""
    questionnaire: str | None = None
    """A column of questionnaire scores that the face is also compared with. It must not define the label."""
    subgroups: list[str] = []
    """Columns that get subgroups and a confounder test, beside age, sex, education, site and device."""

    @field_validator("prevalence", "subgroups", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return [given] if isinstance(given, str | float | int) else given
