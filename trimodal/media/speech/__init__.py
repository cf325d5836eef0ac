"""Reading speech."""

DEGRADATIONS = {
    "audio_clipped": "trimodal.media.speech.degradations:Clipped",
    "audio_dropouts": "trimodal.media.speech.degradations:Dropouts",
    "audio_noise": "trimodal.media.speech.degradations:Noise",
    "audio_telephone": "trimodal.media.speech.degradations:Telephone",
}
