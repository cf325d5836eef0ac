"""The recipe's `[evidence]` table."""

from pydantic import Field

from trimodal.components import Settings


class EvidenceSettings(Settings):
    """Intervals and tests."""

    bootstrap: int = Field(2000, ge=100)
    """Resamples of the participants behind each interval."""
    permutations: int = Field(999, ge=0)
    """Shuffles behind each permutation test; 0 skips the tests."""
