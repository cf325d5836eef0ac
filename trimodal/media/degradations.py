"""Every registered degradation."""

from trimodal.components import Registry
from trimodal.media.base import Degradation

DEGRADATIONS = Registry[Degradation](
    "degradations",
    {
        "audio_clipped": "trimodal.media.speech.degradations:Clipped",
        "audio_dropouts": "trimodal.media.speech.degradations:Dropouts",
        "audio_noise": "trimodal.media.speech.degradations:Noise",
        "audio_telephone": "trimodal.media.speech.degradations:Telephone",
        "eeg_dead_channels": "trimodal.media.eeg.degradations:DeadChannels",
        "eeg_mains": "trimodal.media.eeg.degradations:Mains",
        "face_compressed": "trimodal.media.face.degradations:Compressed",
        "face_dark": "trimodal.media.face.degradations:Dark",
        "face_dropped": "trimodal.media.face.degradations:Dropped",
        "face_occluded": "trimodal.media.face.degradations:Occluded",
        "face_small": "trimodal.media.face.degradations:Small",
        "text_absent": "trimodal.media.text.degradations:Absent",
        "text_cut": "trimodal.media.text.degradations:Cut",
        "text_errors": "trimodal.media.text.degradations:WordErrors",
    },
)
