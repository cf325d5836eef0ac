"""Small synthetic cohorts and tables of predictions."""

import numpy as np
import pandas as pd

import trimodal
from trimodal.api.power import shifted

QUICK = {"split.repeats": 2, "evidence.bootstrap": 400, "evidence.permutations": 99}


def cohort(people=60, seed=0, **distances):
    """Labels, and for each modality 8 features whose class means lie that far apart."""
    rng, labels = np.random.default_rng(seed), (np.arange(people) % 5 < 2).astype(int)
    return labels, {name: shifted(rng.normal(size=(people, 8)), labels, far, rng) for name, far in distances.items()}


def run(features, labels=None, settings=None, split=None, out=None, **given):
    given.setdefault("participants", [f"{row:03}" for row in range(len(next(iter(features.values()))))])
    corpus = trimodal.Corpus.from_arrays(features, labels, **given)
    return trimodal.run(corpus, "handcrafted", out, split, overrides=QUICK | (settings or {}))


def increment(result, modality, baseline="rest"):
    return result.increments.set_index(["modality", "baseline"]).loc[modality, baseline]


def predictions(labels, folds=1, **systems):
    """One repeat of binary predictions from each system's probabilities; NaN abstains."""
    common = {"participant": [f"{row:03}" for row in range(len(labels))], "session": "1", "repeat": 1}
    common |= {"fold": folds, "condition": "observed", "label": labels}
    tables = [
        pd.DataFrame(common | {"system": name, "probability": p, "prediction": np.where(np.isnan(p), np.nan, p > 0.5)})
        for name, p in systems.items()
    ]
    return pd.concat(tables, ignore_index=True)
