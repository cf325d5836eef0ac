"""Every registered degradation."""

from trimodal.components import Registry
from trimodal.media import eeg, face, speech, text
from trimodal.media.base import Damage

DAMAGES = Registry[Damage]("damages", eeg.DAMAGES | face.DAMAGES | speech.DAMAGES | text.DAMAGES)
