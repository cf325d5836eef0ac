"""Encoders of speech."""

ENCODERS = {
    "hubert": "trimodal.encoders.speech.hubert:Hubert",
    "prosody": "trimodal.encoders.speech.prosody:Prosody",
}
