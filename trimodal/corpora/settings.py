"""The recipe's `[corpus]` table."""

from typing import Literal

from trimodal.components import Settings


class CorpusSettings(Settings):
    """How a corpus is read. A setting that does not concern the layout at hand has no effect."""

    cohort: Literal["tridep", "all"] = "tridep"
    """MODMA: TRI-DEP's 38 people, who have both speech and 128-channel EEG, or everyone."""
    eeg_channels: Literal[128, 3] = 128
    """MODMA: which resting-state EEG set is read."""
    turns: Literal["participant", "all"] = "participant"
    """DAIC-WOZ: whose turns reach the speech and text encoders. The interviewer's prompts give the label away."""
    hog: bool = False
    """DAIC-WOZ: add the HOG file to the face source, for a decoder of your own. No built-in encoder uses it."""
    task: str | None = None
    """BIDS: read only the recordings of this task."""
    scored: Literal["dev", "test", "none"] = "dev"
    """AVEC: the partition that keeps a person who recurs. `none` keeps every session and gives no official split."""
