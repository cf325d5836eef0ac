"""Reading speech."""

DAMAGES = {
    "audio_clipped": "trimodal.media.speech.damages:Clipped",
    "audio_dropouts": "trimodal.media.speech.damages:Dropouts",
    "audio_noise": "trimodal.media.speech.damages:Noise",
    "audio_telephone": "trimodal.media.speech.damages:Telephone",
}
