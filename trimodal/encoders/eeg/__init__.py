"""Encoders of EEG."""

ENCODERS: dict[str, str] = {
    "asymmetry": "trimodal.encoders.eeg.spectral:Asymmetry",
    "bandpower": "trimodal.encoders.eeg.spectral:Bandpower",
    "covariance": "trimodal.encoders.eeg.spectral:Covariance",
}
