"""Encoders of EEG, and the spectrogram images that EEG and speech share."""

ENCODERS: dict[str, str] = {
    "asymmetry": "trimodal.encoders.eeg.spectral:Asymmetry",
    "bandpower": "trimodal.encoders.eeg.spectral:Bandpower",
    "cbramod": "trimodal.encoders.eeg.pretrained:CBraMod",
    "covariance": "trimodal.encoders.eeg.spectral:Covariance",
    "eeg_spectrogram": "trimodal.encoders.spectrograms:EegSpectrogram",
    "eeg_statistics": "trimodal.encoders.eeg.statistics:Statistics",
    "labram": "trimodal.encoders.eeg.pretrained:Labram",
    "speech_spectrogram": "trimodal.encoders.spectrograms:SpeechSpectrogram",
}
