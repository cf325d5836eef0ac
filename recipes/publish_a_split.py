"""Make a split, check it, publish it, and use it in scikit-learn.

python publish_a_split.py OUT [DATA]

Without DATA, it writes a small synthetic cohort and splits that.
"""

import sys
from pathlib import Path

from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score

import trimodal
from trimodal.corpora.labels import resolve_target
from trimodal.corpora.synthetic import write_cohort

out = Path(sys.argv[1] if len(sys.argv) > 1 else "split-example")
corpus = trimodal.load(sys.argv[2] if len(sys.argv) > 2 else write_cohort(out / "data", people=30))

split = trimodal.split_corpus(corpus, folds=5, repeats=2, balance=[c for c in ("age", "sex") if c in corpus.columns])
for check in trimodal.verify_split(split, corpus):
    print(f"{check.outcome:<8}{check.name}: {check.finding}")

# Checksums of the recordings stand in for the ids, so only those who hold the data learn who is where.
trimodal.publish_split(split, out / "published", corpus, keyed=True, name="my-split")
print(f"Wrote {out / 'published'}")

# A split is a cross-validator, with each row's participant as its group.
target = resolve_target(corpus)
rows, labels = corpus.sessions[target.labelled], target.values[target.labelled]
scores = cross_val_score(
    DummyRegressor(), rows, labels, groups=rows["participant"], cv=split, scoring="neg_mean_absolute_error"
)
print(f"Always guessing the training mean is off by {-scores.mean():.2f}, over {len(scores)} folds")
