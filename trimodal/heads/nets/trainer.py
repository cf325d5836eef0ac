"""Training and running many networks as one computation. Each ends as it would have ended alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from math import ceil, prod
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamax import adamax
from torch.optim.adamw import adamw

from trimodal.errors import UserError
from trimodal.heads.nets.layers import ALIGNED, Forward, Net, Tensors, Trace
from trimodal.heads.neural import Arrays, Neural, TrainingTask, filled, joined
from trimodal.worker import torch_device

Ensemble = Sequence[TrainingTask]
"""Networks of one training set that stop together, on their pooled validation loss."""

_NUMBERS_TOGETHER = 2**21
"""Weights and activations of one step beyond which more members no longer pay."""
_ELEMENTS_AT_ONCE = 2**20
_MPS = RLock()
"""Apple's GPU aborts the process if two threads use it at once."""


def train(
    forward: Forward,
    ensembles: Sequence[Ensemble],
    settings: Neural,
    start: Arrays | None = None,
    hurdle: float | None = None,
) -> list[Arrays]:
    """Each ensemble's weights. With a `hurdle`, the initial ones stay unless the summed loss falls by that much."""
    alike: dict[tuple[Trace, int, int, int, int], list[int]] = defaultdict(list)
    traces: dict[tuple, Trace] = {}
    trained = {}
    with computing() as device:
        for number, ensemble in enumerate(ensembles):
            inputs = ensemble[0].inputs
            if (shapes := tuple((name, x.shape[1:]) for name, x in inputs.items())) not in traces:
                traces[shapes] = Trace({})
                forward(traces[shapes], _on_device({name: x[None, :1] for name, x in inputs.items()}, "cpu"))
            alike[traces[shapes], len(ensemble), *_geometry(ensemble, traces[shapes], settings)].append(number)
        for (trace, size, steps, batch, room), numbers in alike.items():
            for together in np.array_split(numbers, ceil(len(numbers) / room)):
                # BLAS rounds a batch of one differently, so a small network on its own trains beside a copy.
                copies = 2 if room > 1 and len(together) * size == 1 else 1
                group = _Group([ensembles[number] for number in together] * copies, forward, settings, device)
                weights = group.train(group.initial(trace, start), steps, batch, hurdle)
                for place, number in enumerate(together):
                    trained[number] = {name: all_[place * size : (place + 1) * size] for name, all_ in weights.items()}
    return [trained[number] for number in range(len(ensembles))]


def _geometry(ensemble: Ensemble, trace: Trace, settings: Neural) -> tuple[int, int, int]:
    """The steps of an epoch, the rows of a batch, and how many such ensembles may train together."""
    examples = min(max(len(task.train) for task in ensemble), settings.epoch_size or np.inf)
    steps = ceil(examples / settings.batch)
    batch = ceil(examples / steps / ALIGNED) * ALIGNED
    load = len(ensemble) * (batch * trace.activations + sum(prod(shape) for shape, _, _ in trace.asked.values()))
    room = _NUMBERS_TOGETHER // load
    return (steps, batch, room) if room > 1 else (steps, ceil(examples / steps), 1)


class _Optimiser:
    """torch's update rules, which act on each number alone, so members do not mix.

    The classes around them import torch's compiler, which takes longer than a small head's training.
    """

    def __init__(self, weights: Sequence[Tensor], settings: Neural) -> None:
        self.settings = settings
        self.states = [(one, torch.zeros_like(one), torch.zeros_like(one), torch.tensor(0.0)) for one in weights]

    def step(self) -> None:
        """Use up the gradients."""
        used = [(one, one.grad, *state) for one, *state in self.states if one.grad is not None]
        weights, gradients, means, scales, steps = map(list, zip(*used, strict=True))
        settings, moments = self.settings, (weights, gradients, means, scales)
        rates: dict[str, Any] = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay}
        rates |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
        with torch.no_grad():
            if settings.optimiser == "adamax":
                adamax(*moments, steps, **rates)
            else:
                rule = adam if settings.optimiser == "adam" else adamw
                rule(*moments, [], steps, amsgrad=False, maximize=False, **rates)
        for weight in weights:
            weight.grad = None


class _Group:
    """Ensembles whose steps have the same shape. One that has stopped goes on being computed, and is ignored."""

    def __init__(self, ensembles: Sequence[Ensemble], forward: Forward, settings: Neural, device: str) -> None:
        self.forward, self.settings, self.device, self.ensembles = forward, settings, device, len(ensembles)
        tasks = [task for ensemble in ensembles for task in ensemble]
        distinct = {id(task.inputs): task.inputs | {"truth": task.truth} for task in tasks}
        starts = dict(zip(distinct, np.cumsum([0, *(len(one["truth"]) for one in distinct.values())]), strict=False))
        self.data = _on_device(joined(list(distinct.values())), device)
        self.training = [task.train + starts[id(task.inputs)] for task in tasks]
        self.validation = [task.validation + starts[id(task.inputs)] for task in tasks]
        self.streams = [np.random.default_rng(task.seed) for task in tasks]

    def initial(self, trace: Trace, start: Arrays | None) -> Tensors:
        weights = {}
        for name, (shape, bound, centre) in trace.asked.items():
            array = weights[name] = np.zeros((len(self.streams), *shape), dtype=np.float32)
            for own, stream in zip(array, self.streams if bound else (), strict=False):
                stream.random(dtype=np.float32, out=own)
            array *= 2 * bound
            array += centre - bound
            if start is not None and not name.startswith("output."):
                if name not in start or start[name].shape[1:] != shape:
                    raise UserError(
                        f"pretrained: the saved network has no '{name}' of shape {shape}. Use the same encoders and "
                        "layers in both runs."
                    )
                array[:] = start[name][0]
        return _on_device(weights, self.device)

    def train(self, weights: Tensors, steps: int, batch: int, hurdle: float | None) -> Arrays:
        settings, stopping = self.settings, self.settings.stop_on != "never"
        learnt = [weight.requires_grad_() for name, weight in weights.items() if ".running_" not in name]
        optimiser = _Optimiser(learnt, settings)
        best = {name: weight.detach().clone() for name, weight in weights.items()} if stopping else weights
        lowest = self._errors(weights) - hurdle if stopping and hurdle is not None else np.full(self.ensembles, np.inf)
        waited = np.zeros(self.ensembles, dtype=int)
        for _ in range(settings.epochs):
            for examples, live in zip(*self._epoch(steps, batch), strict=True):
                inputs = _gathered(self.data, examples)
                with torch.enable_grad():
                    found = self.forward(Net(weights, self.streams, live, settings.precision), inputs)
                    proportions = live / live.sum(dim=1, keepdim=True).clamp(min=1)
                    loss = (losses(found, inputs["truth"], "loss") * proportions).sum()
                loss.backward()
                optimiser.step()
            if not stopping:
                continue
            errors, going = self._errors(weights), waited < settings.patience
            better = going & (errors < lowest)
            lowest, waited = np.where(better, errors, lowest), np.where(better, 0, waited + 1)
            if better.any():
                members = self._tensor(np.flatnonzero(better.repeat(len(self.streams) // self.ensembles)))
                for name, weight in weights.items():
                    best[name][members] = weight.detach()[members]
            if (waited >= settings.patience).all():
                break
        result = {name: weight.detach().cpu().numpy() for name, weight in best.items()}
        if (stopping and np.isinf(lowest).any()) or not all(np.isfinite(array).all() for array in result.values()):
            raise UserError(f"learning_rate: training diverged at {settings.learning_rate:g}. Lower it.")
        return result

    def _epoch(self, steps: int, batch: int) -> tuple[Tensor, Tensor]:
        """Steps x members x batch: the examples, and which are real. Each goes to the next step in turn."""
        orders = [stream.permutation(own) for stream, own in zip(self.streams, self.training, strict=True)]
        examples, live = filled([order[: self.settings.epoch_size] for order in orders], steps * batch)
        by_step = [array.reshape(-1, batch, steps).transpose(2, 0, 1) for array in (examples, live)]
        return self._tensor(by_step[0]), self._tensor(by_step[1])

    def _errors(self, weights: Tensors) -> np.ndarray:
        """Each ensemble's summed validation loss."""
        examples, live = filled(self.validation)
        with torch.no_grad():
            parts = [
                losses(self.forward(Net(weights), part), part["truth"], self.settings.stop_on)
                for part in _chunks(self.data, self._tensor(examples))
            ]
        each = np.where(live, torch.cat(parts, dim=1).cpu().numpy(), 0)
        return each.reshape(self.ensembles, -1).sum(axis=1, dtype=float)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)


def losses(found: Tensor, truth: Tensor, measure: str) -> Tensor:
    if found.shape[-1] == 1:
        errors = found[..., 0] - truth
        return errors.square() if measure == "loss" else errors.abs()
    if measure == "accuracy":
        return (found.argmax(dim=-1) != truth).float()
    return -found.mT.log_softmax(dim=1).gather(1, truth.long()[:, None])[:, 0]


@contextmanager
def computing() -> Iterator[str]:
    """The device, with one CPU thread, since a sum's rounding depends on how many threads share it."""
    threads, device = torch.get_num_threads(), torch_device()
    torch.set_num_threads(1)
    try:
        with _MPS if device == "mps" else nullcontext():
            yield device
    finally:
        torch.set_num_threads(threads)


def _on_device(arrays: Arrays, device: str) -> Tensors:
    return {name: torch.from_numpy(np.require(array, None, ["C", "W"])).to(device) for name, array in arrays.items()}


def _gathered(inputs: Tensors, examples: torch.Tensor) -> Tensors:
    """`examples` is members x examples."""
    return {name: x.index_select(0, examples.flatten()).unflatten(0, examples.shape) for name, x in inputs.items()}


def _chunks(inputs: Tensors, examples: torch.Tensor) -> Iterator[Tensors]:
    """The examples in parts of bounded size."""
    size = len(examples) * sum(x[0].numel() for x in inputs.values())
    return (_gathered(inputs, part) for part in examples.split(max(1, _ELEMENTS_AT_ONCE // size), dim=1))


def outputs(forward: Forward, weights: Arrays, inputs: Arrays, examples: np.ndarray | None = None) -> np.ndarray:
    """Members x examples x outputs, for each member's own `examples` or for all."""
    with computing() as device, torch.no_grad():
        net, parts = _opened(weights, inputs, examples, device)
        return torch.cat([forward(net, part) for part in parts], dim=1).cpu().numpy()


def gradient_times_input(forward: Forward, weights: Arrays, inputs: Arrays) -> np.ndarray:
    """Members x examples x outputs x dims, summed over the tokens."""
    found = []
    with computing() as device, torch.enable_grad():
        net, parts = _opened(weights, inputs, None, device)
        for part in parts:
            tokens = part["tokens"].requires_grad_()
            result = forward(net, part)
            result = result - result.mean(dim=-1, keepdim=True) if result.shape[-1] > 1 else result
            slopes = [torch.autograd.grad(one.sum(), tokens, retain_graph=True)[0] for one in result.unbind(-1)]
            found.append(torch.stack([(one * tokens.detach()).flatten(2, -2).sum(dim=2) for one in slopes], dim=2))
    return torch.cat(found, dim=1).cpu().numpy()


def _opened(weights: Arrays, inputs: Arrays, examples: np.ndarray | None, device: str) -> tuple[Net, Iterator[Tensors]]:
    if examples is None:
        examples = np.tile(np.arange(len(inputs["mask"])), (len(weights["output.weight"]), 1))
    return Net(_on_device(weights, device)), _chunks(_on_device(inputs, device), torch.from_numpy(examples).to(device))
