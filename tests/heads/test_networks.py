"""The batched layers and the trainer, against torch's own and against training alone."""

import numpy as np
import pytest
import torch
from torch import nn

from tests.support.blocks import block_of, signal_sessions, target_of, training_set_of
from trimodal.errors import UserError
from trimodal.fusion import RULES
from trimodal.heads import HEADS
from trimodal.heads.nets import layers
from trimodal.heads.nets.layers import Net


def assert_same(ours, theirs, our_leaves, their_leaves, tolerance=2e-4):
    """Both the values and the gradients."""
    pull = torch.randn_like(theirs)
    gradients = [torch.autograd.grad((y * pull).sum(), x) for y, x in ((ours, our_leaves), (theirs, their_leaves))]
    for one, other in [(ours, theirs), *zip(*gradients, strict=True)]:
        assert (one - other).abs().max() <= tolerance * other.abs().max()


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize(("size", "precision"), [(5, "float32"), (96, "float32"), (600, "mixed")])
def test_recurrent_layers_equal_torchs(cell, size, precision, monkeypatch):
    monkeypatch.setattr(layers, "has_bfloat16", lambda device: True)
    torch.manual_seed(0)
    plain, x = getattr(nn, cell.upper())(70, size, batch_first=True), torch.randn(3, 6, 70, requires_grad=True)
    given, weight, bias, recurrent_bias = plain.parameters()
    if cell == "lstm":
        order = torch.arange(4 * size).roll(size)
        weights = {"input.weight": given[order], "weight": weight[order], "input.bias": (bias + recurrent_bias)[order]}
    else:
        gates = torch.arange(3 * size) < 2 * size
        weights = {"input.weight": given, "weight": weight, "input.bias": bias + recurrent_bias * gates}
        weights["bias"] = recurrent_bias[~gates]
    net = Net({f"r.0.{name}": torch.stack([0 * one, one]) for name, one in weights.items()}, precision=precision)
    ours, leaves = net.recurrent("r", [torch.stack([x, x])], cell, size)[0][1], [x, *plain.parameters()]
    assert_same(ours, plain(x)[0], leaves, leaves, 2e-4 if precision == "float32" else 3e-2)


@pytest.mark.parametrize(
    ("width", "precision", "hardware", "rounded"),
    [
        (1024, "mixed", True, True),
        (1020, "mixed", True, False),
        (1024, "float32", True, False),
        (1024, "mixed", False, False),
    ],
)
def test_bfloat16_is_for_large_layers_on_hardware_that_has_it(width, precision, hardware, rounded, monkeypatch):
    monkeypatch.setattr(layers, "has_bfloat16", lambda device: hardware)
    net = Net({"d.weight": torch.randn(2, width, 1024)}, precision=precision)
    found = net.dense("d", torch.randn(2, 3, 1024), width, bias=False)
    assert found.dtype == torch.float32
    assert torch.equal(found, found.bfloat16().float()) == rounded


@pytest.mark.parametrize(("dims", "width"), [(3, 7), (7, 3), (90, 100)])
def test_convolution_and_batch_norm_equal_torchs(dims, width):
    torch.manual_seed(0)
    conv, norm = nn.Conv1d(dims, width, 3, padding=1), nn.BatchNorm1d(width)
    x = torch.randn(4, 5, dims, requires_grad=True)
    kernel = conv.weight.permute(0, 2, 1).flatten(1) if dims <= width else conv.weight.permute(2, 0, 1).flatten(0, 1)
    weights = {"c.weight": kernel, "c.bias": conv.bias, "n.weight": norm.weight, "n.bias": norm.bias}
    weights |= {"n.running_mean": torch.zeros(width), "n.running_variance": torch.ones(width)}
    net = Net({name: one[None] for name, one in weights.items()}, live=torch.tensor([[True] * 4 + [False]]))
    with_filler = torch.cat([x, torch.full((1, 5, dims), 9.0)])[None]
    ours = net.batch_norm("n", net.conv("c", with_filler, width))[0, :4]
    leaves = [x, conv.weight, norm.weight, norm.bias]
    assert_same(ours, norm(conv(x.mT)).mT, leaves, leaves)
    torch.testing.assert_close(weights["n.running_mean"], norm.running_mean)
    torch.testing.assert_close(weights["n.running_variance"], norm.running_var)


def training_set(seed, kind="binary", people=21, names=("speech@a",), **options):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=people)
    blocks = [block_of(name, signal_sessions(rng, latent), step=1.0) for name in names]
    return training_set_of(blocks, target_of(kind, latent), seed=seed, **options)


ODD = {"conv": [7], "recurrent": [6], "dense": [3], "batch_norm": True}


@pytest.mark.parametrize("kind", ["binary", "score"])
@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("mlp", {}),
        ("bilstm", ODD),
        ("cnn_bigru", ODD),
        ("gru_attention", {"recurrent": [65]}),
        ("cnn", {}),
        ("cross_attention", {"linear_path": False}),
    ],
)
def test_a_network_ends_the_same_alone_and_in_any_company(name, table, kind):
    registry = RULES if name == "cross_attention" else HEADS
    learner = registry.build(name, {"epochs": 5, "patience": 2} | table)
    names = ("face@a", "speech@a")[: 1 + (registry is RULES)]
    training_sets = [training_set(seed, kind, 24 if seed == 1 else 21, names) for seed in range(7)]
    alone = learner.train_all(training_sets[-1:], False)[0].fitted.weights
    for company in (training_sets, training_sets[3:]):
        together = learner.train_all(company, False)[-1].fitted.weights
        for key, weight in alone.items():
            np.testing.assert_array_equal(together[key], weight, key)


@pytest.mark.parametrize("pooling", ["mean", "mean_max", "last", "attention", "tanh_attention", "additive"])
def test_padding_changes_nothing(pooling):
    training = training_set(0)
    head = HEADS.build("cnn_bigru", {"epochs": 1, "pooling": pooling, "batch_norm": True})
    network = head.fit(training.blocks, training.target, training.inner, 0)
    facts, arrays = network.state()
    longer = head.restore(facts | {"length": facts["length"] + 5}, arrays)
    np.testing.assert_allclose(longer.predict(training.blocks), network.predict(training.blocks), atol=1e-6)


def test_early_stopping_returns_the_best_epochs_weights():
    rng = np.random.default_rng(0)
    block = block_of("speech@a", rng.normal(size=(40, 1, 1, 30)))
    held = np.arange(40) < 12
    training = training_set_of([block], target_of("binary", rng.normal(size=40)), validation=held)

    def predicted(**table):
        return HEADS.build("mlp", table).fit([block], training.target, training.inner, 0).predict([block])

    by_epoch = [predicted(epochs=epochs, stop_on="never") for epochs in range(1, 9)]
    losses = [-np.log(one[held, training.target.values[held].astype(int)]).mean() for one in by_epoch]
    assert np.argmin(losses) < 7
    np.testing.assert_array_equal(predicted(epochs=8), by_epoch[np.argmin(losses)])


def test_validation_peoples_labels_reach_no_gradient():
    training = training_set(0, validation=np.arange(21) < 6)
    flipped = training.target.take(np.arange(21))
    flipped.values[:6] = 1 - flipped.values[:6]
    head = HEADS.build("lstm", {"epochs": 2, "stop_on": "never"})
    first, second = (head.fit(training.blocks, one, training.inner, 0) for one in (training.target, flipped))
    np.testing.assert_array_equal(first.predict(training.blocks), second.predict(training.blocks))


def test_divergence_is_an_error():
    training = training_set(0, "score")
    with pytest.raises(UserError, match="learning_rate: training diverged"):
        HEADS.build("mlp", {"learning_rate": 1e30}).fit(training.blocks, training.target, training.inner, 0)


def test_tridep_sizes_have_the_published_layers():
    rng = np.random.default_rng(0)
    block = block_of("eeg@a", rng.normal(size=(8, 1, 60, 200)))
    training = training_set_of([block], target_of("binary", rng.normal(size=8)))
    table = {"conv": [256, 128], "max_pool": True, "pooling": "flatten", "dense": [128], "epochs": 1}
    plain = [nn.Conv1d(200, 256, 3), nn.Conv1d(256, 128, 3), nn.Linear(1920, 128), nn.Linear(128, 2)]
    network = HEADS.build("cnn", table).fit([block], training.target, training.inner, 0)
    assert network.parameters() == sum(weight.numel() for layer in plain for weight in layer.parameters())
