"""A whole study as the scripts of published papers do it: `python -m benchmarks.usual_study FOLDER`.

It runs in one process, a recording at a time, and torch uses all cores. wav2vec2 runs all twelve of its layers.
The faces have been tracked by `plain_mediapipe.py`, which needs an environment of its own.
"""

import sys
from pathlib import Path

import mne
import pandas as pd
import torch
from braindecode.models import CBraMod
from transformers import AutoModel, AutoTokenizer

from benchmarks.plain_fusion import face_features, write_scores
from benchmarks.speech import EARLY, MODEL, plain_hubert, plain_tridep
from tests.support import plain_eeg as plain
from tests.support.eeg_signals import SITES
from trimodal.cache.models import ModelRef, fetch

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def features(folder: Path, table: pd.DataFrame) -> dict[str, list]:
    audio = [folder / name for name in table["speech"]]
    raws = [mne.io.read_raw(path, verbose="error").pick([f"EEG {site}" for site in SITES]) for path in table["eeg"]]
    windows = [(plain.referenced_windows(raw.copy(), "average"), raw.info["sfreq"]) for raw in raws]
    eeg_network, text_folder = CBraMod.from_pretrained(folder / "cbramod").eval(), fetch(ModelRef(TEXT_MODEL)).path
    tokenizer, text_network = AutoTokenizer.from_pretrained(text_folder), AutoModel.from_pretrained(text_folder).eval()
    with torch.no_grad():
        texts = [
            text_network(**tokenizer(text, return_tensors="pt"))[0][0].mean(0).numpy() for text in table["transcript"]
        ]
    return {
        "face@behaviour": [face_features(folder, video) for video in table["face"]],
        "speech@prosody": [plain_tridep(path).mean(axis=0) for path in audio],
        "speech@hubert": plain_hubert(MODEL, audio, EARLY),
        "text@bert": texts,
        "text@tfidf": table["transcript"].tolist(),
        "eeg@bandpower": [plain.bandpower(*one).mean(axis=0) for one in windows],
        "eeg@covariance": [plain.covariance(*one).mean(axis=0) for one in windows],
        "eeg@cbramod": [plain.cbramod(eeg_network, plain.filtered(raw, 200, 0.3, 75)).mean(0) for raw in raws],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    table = pd.read_csv(folder / "manifest.csv")
    write_scores(folder, features(folder, table), table["label"])
