"""Encoders of speech."""

ENCODERS = {
    "covarep": "trimodal.encoders.speech.acoustic_tables:Covarep",
    "egemaps": "trimodal.encoders.speech.acoustic_tables:Egemaps",
    "hubert": "trimodal.encoders.speech.hubert:Hubert",
    "mfcc": "trimodal.encoders.speech.mfcc:Mfcc",
    "prosody": "trimodal.encoders.speech.prosody:Prosody",
}
