"""Encoders of speech."""

ENCODERS = {
    "prosody": "trimodal.encoders.speech.prosody:Prosody",
}
