"""Plain scripts for the EEG encoders and the image models. Each function loads what it needs, and gives the encoder.

As a command, it encodes files: `python -m benchmarks.plain_encoders KIND[,KIND] MODEL FILE ...`.
"""

import sys

import numpy as np

from tests.support import plain_eeg as plain

SITES = "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T3 T4 T5 T6 Fz Cz Pz".split()  # noqa: SIM905
LABELS = tuple(f"EEG {site}" for site in SITES)
PICTURED = 6
"""How many channels become spectrograms."""


def read(path, labels=LABELS):
    import mne

    return mne.io.read_raw(path, verbose="error").pick(labels)


def _asymmetry(windows, rate):
    from scipy.signal import welch

    sides = [[SITES.index(site) for site in side] for side in (("Fp1", "F3", "F7"), ("Fp2", "F4", "F8"))]
    hertz, density = welch(windows[:, sides], rate, nperseg=int(2 * rate))
    left, right = np.log(density[..., (hertz >= 8) & (hertz < 13)].sum(axis=-1)).mean(axis=0)
    return right - left


_MEASURES = {
    "bandpower": lambda windows, rate: plain.bandpower(windows, rate).mean(axis=0),
    "covariance": lambda windows, rate: plain.covariance(windows, rate).mean(axis=0),
    "asymmetry": _asymmetry,
    "connectivity": lambda windows, rate: plain.connectivity(windows, rate, "wpli"),  # it has no debiased coherence
    "aperiodic": plain.aperiodic,
}


def handcrafted(kinds, labels=LABELS):
    """It reads and filters once for all the kinds."""

    def encode(path):
        raw = read(path, labels)
        windows = plain.referenced_windows(raw, "average")
        return np.concatenate([_MEASURES[kind](windows, raw.info["sfreq"]).ravel() for kind in kinds])

    return encode


def cbramod(folder):
    from braindecode.models import CBraMod

    network = CBraMod.from_pretrained(folder).eval()
    return lambda path: plain.cbramod(network, plain.filtered(read(path), 200, 0.3, 75)).mean(axis=0)


def labram(folder):
    from braindecode.models import Labram

    network = plain.labram_for_five_seconds(Labram.from_pretrained(folder))
    return lambda path: plain.labram(network, plain.filtered(read(path), 200, 0.1, 75), SITES).mean(axis=0)


def mean_class_token(folder, **options):
    """Of images, in batches of 8."""
    import torch
    from transformers import AutoImageProcessor, AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    processor, network = AutoImageProcessor.from_pretrained(folder), AutoModel.from_pretrained(folder)

    @torch.inference_mode()
    def encode(images):
        batches = (
            processor(list(images[at : at + 8]), return_tensors="pt", **options) for at in range(0, len(images), 8)
        )
        return torch.cat([network(**batch).last_hidden_state[:, 0] for batch in batches]).mean(0).numpy()

    return encode


def eeg_spectrogram(folder):
    from scipy.signal import butter, sosfiltfilt

    embed, band_pass = mean_class_token(folder), butter(4, (0.5, 50), "bandpass", fs=250, output="sos")

    def encode(path):
        raw = read(path, LABELS[:PICTURED]).load_data(verbose="error").resample(250, npad=100, verbose="error")
        passed = sosfiltfilt(band_pass, raw.get_data(units="uV"), padtype="even", padlen=2000)
        return embed([plain.eeg_image(signal) for signal in passed])

    return encode


def speech_spectrogram(folder):
    """For files at 16 kHz."""
    import soundfile

    embed = mean_class_token(folder)
    return lambda path: embed([plain.mel_image(soundfile.read(path)[0])])


if __name__ == "__main__":
    names, model, *paths = sys.argv[1:]
    script = globals()[names](model) if model else handcrafted(names.split(","))
    print(np.array([script(path) for path in paths]).shape)
