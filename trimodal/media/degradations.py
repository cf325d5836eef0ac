"""Every registered degradation."""

from trimodal.components import Registry
from trimodal.media import eeg, face, speech, text
from trimodal.media.base import Degradation

DEGRADATIONS = Registry[Degradation](
    "damages", eeg.DEGRADATIONS | face.DEGRADATIONS | speech.DEGRADATIONS | text.DEGRADATIONS
)
