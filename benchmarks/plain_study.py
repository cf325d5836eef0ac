"""A whole study as plain scripts would do it, with the same models: `python -m benchmarks.plain_study FOLDER`.

The faces have been tracked by `plain_mediapipe.py`, which needs an environment of its own.
"""

import sys
from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import torch
from braindecode.models import CBraMod
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

from benchmarks.speech import EARLY, MODEL, plain_hubert, plain_tridep
from tests.support import plain_eeg as plain
from tests.support.eeg_signals import SITES
from trimodal.cache.models import ModelRef, fetch

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def features(folder: Path, table: pd.DataFrame) -> dict[str, np.ndarray]:
    shapes = [np.load(folder / f"{Path(video).stem}.npz")["arr_1"] for video in table["face"]]
    audio = [folder / name for name in table["speech"]]
    raws = [mne.io.read_raw(path, verbose="error").pick([f"EEG {site}" for site in SITES]) for path in table["eeg"]]
    windows = [(plain.referenced_windows(raw.copy(), "average"), raw.info["sfreq"]) for raw in raws]
    eeg_network, text_folder = CBraMod.from_pretrained(folder / "cbramod").eval(), fetch(ModelRef(TEXT_MODEL)).path
    tokenizer, text_network = AutoTokenizer.from_pretrained(text_folder), AutoModel.from_pretrained(text_folder).eval()
    with torch.no_grad():
        texts = [
            text_network(**tokenizer(text, return_tensors="pt"))[0][0].mean(0).numpy() for text in table["transcript"]
        ]
    found = {
        "face@behaviour": [np.r_[np.nanmean(one, axis=0), np.nanstd(one, axis=0)] for one in shapes],
        "speech@prosody": [plain_tridep(path).mean(axis=0) for path in audio],
        "speech@hubert": plain_hubert(MODEL, audio, EARLY),
        "text@bert": texts,
        "text@tfidf": table["transcript"].tolist(),
        "eeg@bandpower": [plain.bandpower(*one).mean(axis=0) for one in windows],
        "eeg@covariance": [plain.covariance(*one).mean(axis=0) for one in windows],
        "eeg@cbramod": [plain.cbramod(eeg_network, plain.filtered(raw, 200, 0.3, 75)).mean(0) for raw in raws],
    }
    return {name: np.array(values) for name, values in found.items()}


def fused_aucs(blocks: dict[str, np.ndarray], labels: np.ndarray) -> pd.Series:
    """A ridge head on each block over five repeats of five folds, averaged over every subset of modalities."""
    modalities, rows = sorted({name.partition("@")[0] for name in blocks}), []
    for train, test in RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0).split(labels, labels):
        prediction_blocks = {}
        for name, values in blocks.items():
            scaler = TfidfVectorizer(ngram_range=(1, 2)) if name == "text@tfidf" else StandardScaler()
            head = make_pipeline(scaler, RidgeClassifierCV(np.logspace(0, 4, 8))).fit(values[train], labels[train])
            prediction_blocks.setdefault(name.partition("@")[0], []).append(expit(head.decision_function(values[test])))
        subsets = [subset for size in range(len(modalities)) for subset in combinations(modalities, size + 1)]
        fused = {
            "+".join(subset): np.mean([np.mean(prediction_blocks[one], axis=0) for one in subset], axis=0)
            for subset in subsets
        }
        rows.append({name: roc_auc_score(labels[test], scores) for name, scores in fused.items()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    table = pd.read_csv(folder / "manifest.csv")
    aucs = fused_aucs(features(folder, table), table["label"].to_numpy())
    aucs.to_csv(folder / "plain.csv")
    plt.barh(aucs.index, aucs)
    plt.savefig(folder / "plain.svg")
