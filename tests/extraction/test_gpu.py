"""With a pretended GPU: only the choice of process is tested."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest

from trimodal import parallel
from trimodal.cache.models import ModelRef
from trimodal.corpora.corpus import Corpus, Item
from trimodal.cross_validation.folds import Experiment, FoldRows
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import System
from trimodal.encoders.base import Encoder, Gather
from trimodal.extraction.extract import extract_blocks
from trimodal.extraction.plan import plan_feature_sets
from trimodal.heads.ridge import Linear, Ridge
from trimodal.learning.blocks import Block
from trimodal.learning.target import Target
from trimodal.media.text.decoder import TextDecoder
from trimodal.records import Features, Source


class ProcessId(Encoder):
    modality = "text"
    kinds = frozenset({"text"})

    model: str | None = None

    def models(self):
        return [ModelRef(self.model)] if self.model else []

    def open(self):
        time.sleep(0.1)  # long enough for every process to get a job
        return Gather(lambda _: Features(np.array([[os.getpid()]])))


@pytest.mark.parametrize("has_gpu", [True, False])
def test_one_process_alone_loads_networks_onto_a_gpu(has_gpu, monkeypatch, empty_cache, tmp_path):
    monkeypatch.setattr(parallel, "gpu_is_possible", lambda _: True)
    monkeypatch.setattr(parallel, "finds_gpu", lambda _: has_gpu)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.safetensors").write_bytes(b"never loaded")
    corpus = Corpus([Item(f"p{at}", {"text": Source("text", inline=f"text {at}")}) for at in range(8)])
    encoders = {"plain": ProcessId(), "network": ProcessId(model=str(tmp_path / "model"))}

    with parallel.Pool(2) as pool:
        if pool.workers < 2:
            pytest.skip("this machine has one core")
        blocks = extract_blocks(corpus, plan_feature_sets(corpus, encoders, {"text": TextDecoder()}), pool).blocks

    plain, network = (set(blocks[f"text@{name}"].values[:, 0]) for name in encoders)
    if has_gpu:
        assert len(network) == 1 and not network & plain
    else:
        assert network == plain


class ReportsItsProcess(Ridge):
    """Each fit gives the id of its process as its number of parameters."""

    costly = True

    def train_all(self, training_sets, held_out=True):
        time.sleep(0.1)
        return [replace(one, fitted=InProcess(**vars(one.fitted))) for one in super().train_all(training_sets)]


class InProcess(Linear):
    def parameters(self):
        return os.getpid()


class Network(ReportsItsProcess):
    uses_torch = True


def test_one_process_alone_trains_heads_on_a_gpu(monkeypatch):
    monkeypatch.setattr(parallel, "gpu_is_possible", lambda _: True)
    monkeypatch.setattr(parallel, "finds_gpu", lambda _: True)
    rows = np.arange(16)
    blocks = {"a@ready": Block.from_values("a@ready", np.random.default_rng(0).normal(size=(16, 3)))}
    folds = [FoldRows(1, at, rows[rows % 8 != at], rows[rows % 8 == at]) for at in range(8)]
    experiment = Experiment(blocks, Target("score", 1.0 * rows), rows, folds)
    heads = {"plain": ReportsItsProcess(), "network": Network()}

    with parallel.Pool(2) as pool:
        if pool.workers < 2:
            pytest.skip("this machine has one core")
        results = cross_predict([System(name, heads[name], ("a@ready",), ("a",)) for name in heads], experiment, pool)

    plain, network = ({fold.parameters for fold in results[name]} for name in heads)
    assert len(network) == 1 and not network & plain
