"""The recipe's `[evidence]` table."""

from typing import Annotated

from pydantic import Field, field_validator

from trimodal.components import Settings, one_or_several
from trimodal.errors import UserError
from trimodal.learning.target import Kind


class EvidenceSettings(Settings):
    """Intervals and tests."""

    bootstrap: int = Field(2000, ge=100, le=100_000)
    """Resamples of the participants behind each interval."""
    permutations: int = Field(999, ge=0, le=1_000_000)
    """The shuffles or sign flips behind each permutation test; 0 skips the tests."""
    prevalence: list[Annotated[float, Field(gt=0, lt=1)]] = [0.05, 0.2]
    """The proportions of positives, one or several, at which predictive values are given."""
    questionnaire: str | None = None
    """A column of questionnaire scores that the face is also compared with. It must not define the label."""
    subgroups: list[str] = []
    """Columns that get subgroups and a confounder test, beside age, sex, education, site and device."""
    adjust: list[str] = []
    """Columns that verdicts and adjusted scores allow for, beside age, sex, education, site, device and visit order."""
    margin: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The largest gain or loss that would not matter, in AUC or in the score's units. It asks for `equivalence.csv`."""

    _as_lists = field_validator("prevalence", "subgroups", "adjust", mode="before")(one_or_several)

    def check_margin(self, kind: Kind) -> None:
        if kind != "score" and self.margin and self.margin >= 0.5:
            raise UserError(
                f"evidence.margin: {self.margin:g} exceeds any gain in AUC. Give a proportion, such as 0.05."
            )
