"""Synthetic cohorts of ready features."""

import numpy as np
import pandas as pd

import trimodal

QUICK = {"evidence.permutations": 0, "evidence.bootstrap": 100, "split.repeats": 1}


def gaussian(people=38, separations=None, seed=0, dims=30, sessions=1):
    """Features by modality, labels and ids. A modality's class means lie its separation apart in unit noise."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(rng.permutation(people) < people * 17 // 38, sessions).astype(int)
    features = {}
    for modality, separation in (separations or {"face": 1.8, "speech": 1.8}).items():
        direction = rng.normal(size=dims)
        shift = np.outer(labels, direction * separation / np.linalg.norm(direction))
        features[modality] = rng.normal(size=(len(labels), dims)) + shift
    return features, labels, np.repeat([f"{number:03}" for number in range(people)], sessions)


def quick_run(features, labels, participants, overrides=None, **arguments):
    corpus = trimodal.Corpus.from_arrays(features, labels=labels, participants=participants)
    return trimodal.run(corpus, "handcrafted", overrides=QUICK | (overrides or {}), **arguments)


def value(result, metric, system=None, condition="observed"):
    metrics = result.metrics.set_index(["system", "condition", "metric"])
    return metrics["value"][system or result.primary, condition, metric]


def write_manifest(folder, features, labels, participants):
    """The same cohort as `.npy` files."""
    folder.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"participant": participants, "label": labels})
    for modality, rows in features.items():
        table[modality] = [f"{modality}_{person}.npy" for person in participants]
        for name, row in zip(table[modality], rows, strict=True):
            np.save(folder / name, row[None])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder
