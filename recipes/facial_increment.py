"""Measure what the face adds to the other modalities of your own data.

python facial_increment.py OUT [DATA]

DATA is a manifest or a corpus folder. Without it, the script writes a small synthetic cohort and uses that.
"""

import sys
from pathlib import Path

import trimodal
from trimodal.corpora.synthetic import write_cohort

out = Path(sys.argv[1] if len(sys.argv) > 1 else "increment-example")
corpus = trimodal.load(sys.argv[2] if len(sys.argv) > 2 else write_cohort(out / "data", people=30))
# With features of your own: trimodal.Corpus.from_arrays({"face": F, "speech": S}, labels=y, participants=ids)

result = trimodal.run(corpus, "handcrafted", out=out / "run")

face = result.increments.query("modality == 'face'")
print(
    face[["baseline", "metric", "gain", "low", "high", "n", "p_holm", "verdict", "effect"]]
    .round(3)
    .to_string(index=False)
)
print(*result.info["findings"], sep="\n")
print(f"Report: {out / 'run' / 'report.html'}")
