"""How the plain scripts end a study: a ridge head on each block of features, averaged, scored and drawn."""

from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def face_features(folder: Path, video: str) -> np.ndarray:
    """From the blendshapes that `plain_mediapipe.py` saved."""
    shapes = np.load(folder / f"{Path(video).stem}.npz")["arr_1"]
    return np.r_[np.nanmean(shapes, axis=0), np.nanstd(shapes, axis=0)]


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


def write_scores(folder: Path, blocks: dict[str, list], labels: pd.Series) -> None:
    aucs = fused_aucs({name: np.array(values) for name, values in blocks.items()}, labels.to_numpy())
    aucs.to_csv(folder / "plain.csv")
    plt.barh(aucs.index, aucs)
    plt.savefig(folder / "plain.svg")
