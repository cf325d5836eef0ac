"""Training speed beside a plain PyTorch loop on all cores, on synthetic features. Our workers' start is included."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.fusion_accuracy import as_block, auc, fold_rows
from benchmarks.harness import main, show, timed
from trimodal.cross_validation.folds import FoldRows
from trimodal.cross_validation.loop import Experiment, cross_predict
from trimodal.cross_validation.systems import System
from trimodal.heads import HEADS
from trimodal.heads.sequence import SequenceHead
from trimodal.learning.target import Target
from trimodal.names import OBSERVED
from trimodal.parallel import Pool

Case = tuple[SequenceHead, np.ndarray]

LABELS = np.random.default_rng(0).permutation(np.arange(38) < 17).astype(int)
FIXED = {"stop_on": "never", "calibrate": False, "optimiser": "adamax"}


class Plain(nn.Module):
    """A head's layers as torch's own, for sequences of equal length."""

    def __init__(self, head: SequenceHead, steps: int, width: int) -> None:
        super().__init__()
        self.head, self.conv, self.dense = head, nn.Sequential(), nn.Sequential()
        for size in head.conv:
            self.conv.extend([nn.Conv1d(width, size, 3, padding=1), nn.ReLU(), *[nn.MaxPool1d(2)] * head.max_pool])
            width, steps = size, steps // (1 + head.max_pool)
        if sizes := head.recurrent:
            options = {"bidirectional": head.bidirectional, "dropout": head.dropout * (len(sizes) > 1)}
            self.recurrent = getattr(nn, head.cell.upper())(width, sizes[0], len(sizes), batch_first=True, **options)
            width = sizes[0] * (1 + head.bidirectional)
        self.norm = nn.LayerNorm(width) if head.recurrent_norm == "layer" else nn.Identity()
        self.score = nn.Linear(width, 1, bias=False)
        width *= {"flatten": steps, "mean_max": 2}.get(head.pooling, 1)
        self.dense.extend([nn.Dropout(head.dropout)] * head.pooled_dropout)
        for size in head.dense:
            self.dense.extend([nn.Linear(width, size), nn.ReLU(), nn.Dropout(head.dropout)])
            width = size
        self.dense.append(nn.Linear(width, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x.mT).mT
        x = self.norm(self.recurrent(x)[0] if self.head.recurrent else x)
        match self.head.pooling:
            case "mean":
                return self.dense(x.mean(dim=1))
            case "mean_max":
                return self.dense(torch.cat([x.mean(dim=1), x.amax(dim=1)], dim=1))
            case "last":
                return self.dense(x[:, -1])
            case "flatten":
                return self.dense(x.flatten(1))
        scores = self.score(x.tanh() if self.head.pooling == "tanh_attention" else x)
        return self.dense((x * scores.softmax(dim=1)).sum(dim=1))


def case(kind: str, steps: int, dims: int, **table: Any) -> Case:
    rng = np.random.default_rng(dims)
    features = rng.normal(size=(38, steps, dims)) + LABELS[:, None, None] * rng.normal(0, 0.5, dims)
    return HEADS.build(kind, FIXED | table), features.astype(np.float32)


def plain_loop(head: SequenceHead, features: np.ndarray, fold: FoldRows) -> np.ndarray:
    features = features.mean(axis=1, keepdims=True) if head.tokens == "session" else features
    train, found = features[fold.train], []
    x, y = torch.from_numpy((features - train.mean(axis=(0, 1))) / train.std(axis=(0, 1))), torch.from_numpy(LABELS)
    for seed in range(head.seeds):
        torch.manual_seed(seed)
        model = Plain(head, *x.shape[1:])
        optimiser = torch.optim.Adamax(model.parameters(), head.learning_rate)
        for _ in range(head.epochs):
            for rows in torch.from_numpy(fold.train)[torch.randperm(len(fold.train))].split(head.batch):
                optimiser.zero_grad()
                nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
                optimiser.step()
        with torch.no_grad():
            found.append(model.eval()(x[fold.test]).double().softmax(dim=1)[:, 1].numpy())
    return np.mean(found, axis=0)


def plain(cases: list[Case], folds: list[FoldRows]) -> list[float]:
    return [auc([plain_loop(*one, fold) for fold in folds], LABELS, folds) for one in cases]


def ours(cases: list[Case], folds: list[FoldRows], precision: str = "mixed") -> list[float]:
    blocks = {f"m{at}@ready": as_block(f"m{at}", features) for at, (_, features) in enumerate(cases)}
    heads = [head.model_copy(update={"precision": precision}) for head, _ in cases]
    systems = [System(name, head, (name,), (name,)) for name, head in zip(blocks, heads, strict=True)]
    experiment = Experiment(blocks, Target("binary", LABELS.astype(float), ("0", "1")), np.arange(38), folds)
    with Pool() as pool:
        results = cross_predict(systems, experiment, pool)
    return [auc([one.tests[OBSERVED].values[:, 1] for one in results[name]], LABELS, folds) for name in blocks]


def compare(title: str, cases: list[Case], folds: list[FoldRows], precision: str = "float32") -> float:
    """Gives the plain loop's seconds."""
    warm = [case("cnn_bigru", 2, 2, epochs=1)]  # the first use imports much of torch
    plain(warm, folds), ours(warm, folds)
    plain_seconds, theirs = timed(partial(plain, cases, folds))
    seconds, own = timed(partial(ours, cases, folds, precision))
    show(f"{title}, {precision}", plain_seconds, seconds, f"AUC {np.mean(theirs):.2f} and {np.mean(own):.2f}")
    return plain_seconds


def tridep_cases() -> list[Case]:
    """The paper's three branches: EEG, speech and text, for 2 of its 50 to 70 epochs."""
    conv = {"max_pool": True, "pooling": "flatten", "dense": [128], "dropout": 0.4, "learning_rate": 5e-3}
    lstm = {"recurrent": [1024, 1024], "dense": [128], "dropout": 0.3, "pooled_dropout": False, "learning_rate": 1e-4}
    return [
        case("cnn", 60, 200, conv=[256, 128], epochs=2, batch=16, **conv),
        case("cnn", 29, 512, conv=[1024, 512], epochs=2, batch=8, **conv),
        case("lstm", 29, 768, epochs=2, batch=64, **lstm),
    ]


def tridep() -> None:
    compare("TRI-DEP's three heads, five folds", tridep_cases(), fold_rows(LABELS), "mixed")


def small() -> None:
    """Each sequence head at its default size, on 29 tokens of 46 dims, for 8 epochs."""
    kinds, folds = ("mlp", "attention", "cnn", "lstm", "bilstm", "gru_attention", "cnn_bigru"), fold_rows(LABELS)
    cases = {kind: case(kind, 29, 46, seeds=5, epochs=8) for kind in kinds}
    plain_seconds = sum(compare(f"`{kind}`, five folds and five seeds", [one], folds) for kind, one in cases.items())
    show("All seven in one run", plain_seconds, timed(partial(ours, list(cases.values()), folds))[0])


if __name__ == "__main__":
    main(small, tridep)
