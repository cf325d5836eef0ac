"""Scores of the shipped recipes on real recordings, beside their targets. It exits with 1 if one is missed."""

import sys

import trimodal
from benchmarks.harness import DATA
from tests.support.cohorts import value

MODELS = {
    "encoders.hubert.model": "facebook/wav2vec2-base-960h",
    "encoders.bert.model": "sentence-transformers/all-MiniLM-L6-v2",
}
TARGETS = [
    ("ravdess", "handcrafted", "speech", 0.84),
    ("ravdess", "default", "speech", 0.90),
    ("eegmat", "handcrafted", "eeg", 0.72),
]

if __name__ == "__main__":
    missed = False
    for corpus, recipe, system, target in TARGETS:
        overrides = {"evidence.permutations": 0, **(MODELS if recipe == "default" else {})}
        score = value(trimodal.run(DATA / corpus, recipe, overrides=overrides), "macro_f1", system)
        print(f"| {corpus} | {recipe} | {system} | macro-F1 {score:.3f} | target {target} |", flush=True)
        missed |= score < target
    sys.exit(int(missed))
