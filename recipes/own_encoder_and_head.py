"""Plug in your own encoder and head, and benchmark them beside the built-in ones.

python own_encoder_and_head.py OUT [DATA]

Without DATA, it writes a small synthetic cohort and uses that.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

import trimodal
from trimodal.corpora.synthetic import write_cohort
from trimodal.encoders import ENCODERS
from trimodal.encoders.base import Encoder, Gather, Sink
from trimodal.errors import UnusableError
from trimodal.heads import HEADS
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target
from trimodal.media.speech.audio import RATE, Audio
from trimodal.records import Features


class Brightness(Encoder):
    """The proportion of each second's energy above a frequency. Fields are the settings of its recipe table."""

    modality = "speech"
    kinds = frozenset({"audio", "video"})

    hertz: float = Field(1000, gt=0, lt=RATE / 2)

    def open(self) -> Sink:
        return Gather(self.encode)

    def encode(self, chunks: list[Audio]) -> Features:
        samples = np.concatenate([chunk.samples for chunk in chunks])
        seconds = samples[: len(samples) // RATE * RATE].reshape(-1, RATE)
        seconds = seconds[seconds.std(axis=1) > 0]
        if not len(seconds):
            raise UnusableError("it holds no whole second of sound")  # becomes a row of exclusions.csv
        power = np.abs(np.fft.rfft(seconds))[:, 1:] ** 2  # a bin for each hertz
        share = power[:, int(self.hertz) :].sum(axis=1) / power.sum(axis=1)
        return Features(np.log(share + 1e-9)[:, None], names=("log_share_above",))


@dataclass
class Direction(Fitted):
    scaler: Scaler
    weights: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        """One score that rises with the target; the run calibrates it inside the fold. NaN abstains."""
        (block,) = blocks
        scores = self.scaler(block.pooled()) @ self.weights
        return np.where(block.present, scores, np.nan)[:, None]

    def state(self) -> State:
        return {}, {"weights": self.weights, **self.scaler.arrays()}


class Covariation(Learner):
    """Weighs each feature by its covariance with the target. It is only ever handed training people."""

    costly = False

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        (block,) = blocks
        scaler = Scaler.fit(block.pooled(), block.scaling)
        return Direction(scaler, (target.values - target.values.mean()) @ scaler(block.pooled()) / len(block))

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return Direction(Scaler.restore(arrays), arrays["weights"])


ENCODERS.register("brightness", Brightness)
HEADS.register("covariation", Covariation)

out = Path(sys.argv[1] if len(sys.argv) > 1 else "extension-example")
data = sys.argv[2] if len(sys.argv) > 2 else write_cohort(out / "data", people=30)
overrides = {
    "encoders.brightness.hertz": 800,
    "heads.covariation.encoders": ["brightness", "prosody"],
    "evidence.permutations": 0,
}
result = trimodal.run(data, "handcrafted", out=out / "run", overrides=overrides)

speech = result.metrics.query("system.str.startswith('speech@') and condition == 'observed'")
print(speech.pivot(index="system", columns="metric", values="value").filter(["auc", "macro_f1", "mae"]).round(3))
