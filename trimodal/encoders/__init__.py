"""Frozen encoders: a recording in, segments x dims out. They fit nothing and see no label."""

from trimodal.components import Registry
from trimodal.encoders import eeg, face, speech, text
from trimodal.encoders.base import Encoder

ENCODERS = Registry[Encoder](
    "encoders",
    {"ready": "trimodal.encoders.ready:Ready"} | eeg.ENCODERS | face.ENCODERS | speech.ENCODERS | text.ENCODERS,
)
