"""The blocks that every network is built from. A network is a function that asks a `Net` for layers by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Tensors = dict[str, Tensor]
Forward = Callable[["Net", Tensors], Tensor]
"""From inputs, each members x examples x ..., to members x examples x outputs."""

MASKED = -1e9
"""Added to a score that a softmax must ignore."""
ALIGNED = 4
"""BLAS rounds by a matrix's address, so each member's size is a multiple of this, and its place does not matter."""
_LARGE_LAYER = 2**20
_MOMENTUM = 0.1
_SMALL_GRU = 64


@dataclass(eq=False)
class Net:
    """One pass of all the members. No layer mixes members, and each has a random stream of its own."""

    weights: Tensors
    streams: Sequence[np.random.Generator] = ()
    """Given in training only."""
    live: Tensor | None = None
    """In training, members x examples: false for those that only fill the batch."""
    precision: str = "float32"

    def weight(self, name: str, shape: tuple[int, ...], bound: float = 0, centre: float = 0) -> Tensor:
        """It starts uniformly within `bound` of `centre`."""
        return self.weights[name]

    def dense(self, name: str, x: Tensor, width: int, bias: bool = True, gain: float = 1) -> Tensor:
        bound = gain / x.shape[-1] ** 0.5
        weight = self.weight(f"{name}.weight", (width, x.shape[-1]), bound)
        offset = self.weight(f"{name}.bias", (width,), bound) if bias else x.new_zeros(len(x), width)
        return self._in_precision(_affine, x, weight, offset)

    def conv(self, name: str, x: Tensor, width: int, bias: bool = True) -> Tensor:
        """Kernel 3 along the last axis but one, which must hold zeros where masked. It shifts the narrower tensor."""
        if x.shape[-1] <= width:
            edged = functional.pad(x, (0, 0, 1, 1))
            return self.dense(name, torch.cat([edged[..., :-2, :], x, edged[..., 2:, :]], dim=-1), width, bias)
        earlier, own, later = self.dense(name, x, 3 * width, bias=False, gain=3**-0.5).chunk(3, dim=-1)
        total = own + functional.pad(earlier, (0, 0, 1, -1)) + functional.pad(later, (0, 0, -1, 1))
        return total + along(self.weight(f"{name}.bias", (width,), (3 * x.shape[-1]) ** -0.5), own) if bias else total

    def recurrent(self, name: str, directions: Sequence[Tensor], cell: str, size: int) -> list[Tensor]:
        """A layer's states for each input, members x examples x steps x dims."""
        width, bound, dims = (4 if cell == "lstm" else 3) * size, size**-0.5, directions[0].shape[-1]
        names = [f"{name}.{number}" for number in range(len(directions))]
        # Initial weights are drawn in the order in which they are asked for.
        weights = [
            [
                self.weight(f"{own}.input.weight", (width, dims), bound),
                self.weight(f"{own}.input.bias", (width,), bound),
            ]
            for own in names
        ]
        for own, found in zip(names, weights, strict=True):
            found.append(self.weight(f"{own}.weight", (width, size), bound))
        if cell == "gru":
            for own, found in zip(names, weights, strict=True):
                found.append(self.weight(f"{own}.bias", (size,), bound))
        layer = _lstm if cell == "lstm" else _gru
        return [self._in_precision(layer, x, *own) for x, own in zip(directions, weights, strict=True)]

    def batch_norm(self, name: str, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Training statistics come from the real tokens of the real examples."""
        mean = self.weight(f"{name}.running_mean", x.shape[-1:])
        variance = self.weight(f"{name}.running_variance", x.shape[-1:], centre=1)
        if self.live is None:
            return self._rescaled(name, (x - along(mean, x)) * along((variance + 1e-5).rsqrt(), x))
        rows = x.flatten(1, -2)
        real = self.live.repeat_interleave(rows.shape[1] // self.live.shape[1], dim=1)
        real = (real if mask is None else real & mask.flatten(1))[..., None].float()
        count = real.sum(dim=1, keepdim=True).clamp(min=1)
        centre = (real * rows).sum(dim=1, keepdim=True) / count
        centred = rows - centre
        spread = (real * centred.square()).sum(dim=1, keepdim=True) / count
        with torch.no_grad():
            mean.lerp_(centre[:, 0], _MOMENTUM)
            variance.lerp_((spread * count / (count - 1).clamp(min=1))[:, 0], _MOMENTUM)
        return self._rescaled(name, centred * (spread + 1e-5).rsqrt()).view(x.shape)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        return self._rescaled(name, functional.layer_norm(x, x.shape[-1:]))

    def kept(self, shape: Sequence[int], rate: float, device: torch.device) -> Tensor:
        """Members x ..., false at this rate."""
        size = prod(shape[1:])
        draws = np.stack([stream.bit_generator.random_raw(-(-size // 4)) for stream in self.streams])
        return torch.from_numpy(draws.view(np.uint16)[:, :size] >= rate * 2**16).view(*shape).to(device)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return x * (self.kept(x.shape, rate, x.device) / (1 - rate)) if self.streams and rate else x

    def dropping_modalities(self, present: Tensor, modalities: Sequence[int], rate: float) -> Tensor:
        """Members x examples x blocks, less whole modalities in training. An example never loses all that it has."""
        if not (self.streams and rate):
            return present
        left = present & self.kept((*present.shape[:2], max(modalities) + 1), rate, present.device)[..., modalities]
        return torch.where(left.any(dim=-1, keepdim=True), left, present)

    def _in_precision(self, layer: Callable[..., Tensor], x: Tensor, *weights: Tensor) -> Tensor:
        large = max(weight.numel() for weight in weights) >= len(x) * _LARGE_LAYER
        if large and self.precision == "mixed" and has_bfloat16(x.device.type):
            return layer(x.bfloat16(), *(weight.bfloat16() for weight in weights)).float()
        return layer(x, *weights)

    def _rescaled(self, name: str, x: Tensor) -> Tensor:
        scale, shift = self.weight(f"{name}.weight", x.shape[-1:], centre=1), self.weight(f"{name}.bias", x.shape[-1:])
        return torch.addcmul(along(shift, x), x, along(scale, x))


@dataclass(eq=False)
class Trace(Net):
    """A pass on zero weights that notes each weight's shape, bound and centre."""

    asked: dict[str, tuple[tuple[int, ...], float, float]] = field(default_factory=dict)
    activations: int = 0

    def weight(self, name: str, shape: tuple[int, ...], bound: float = 0, centre: float = 0) -> Tensor:
        self.asked[name] = tuple(shape), bound, centre
        return torch.zeros(1, *shape)

    def dense(self, name: str, x: Tensor, width: int, bias: bool = True, gain: float = 1) -> Tensor:
        result = super().dense(name, x, width, bias, gain)
        self.activations += x.numel() + result.numel()
        return result

    def recurrent(self, name: str, directions: Sequence[Tensor], cell: str, size: int) -> list[Tensor]:
        gates = 4 if cell == "lstm" else 3
        self.activations += sum(x.numel() + prod(x.shape[:-1]) * gates * size for x in directions)
        return super().recurrent(name, directions, cell, size)


def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    can_ask = device == "cpu" and hasattr(torch.cpu, "get_capabilities")  # older versions have no public way
    return can_ask and torch.cpu.get_capabilities().get("avx512_bf16", False)


def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """For `x` with any axes between the members and the inputs."""
    width = weight.shape[1]
    if (width * weight.shape[2]) % ALIGNED:
        spare = -width % ALIGNED
        padded = _affine(x, functional.pad(weight, (0, 0, 0, spare)), functional.pad(bias, (0, spare)))
        return padded[..., :width].contiguous()
    return torch.baddbmm(bias[:, None], x.reshape(len(x), -1, x.shape[-1]), weight.mT).view(*x.shape[:-1], width)


def _lstm(x: Tensor, input_weight: Tensor, input_bias: Tensor, weight: Tensor) -> Tensor:
    """The output gate is stored first, and torch has it last. Torch's second bias would be redundant."""
    size = weight.shape[-1]
    rolled = [one.roll(-size, dims=1) for one in (input_weight, weight, input_bias)]
    return _each_member(
        nn.LSTM(x.shape[-1], size, batch_first=True, device="meta"), x, *rolled, 0 * input_bias.detach()
    )


def _gru(x: Tensor, input_weight: Tensor, input_bias: Tensor, weight: Tensor, new_gate_bias: Tensor) -> Tensor:
    size = weight.shape[-1]
    bias = functional.pad(new_gate_bias, (2 * size, 0))
    if size > _SMALL_GRU:
        layer = nn.GRU(x.shape[-1], size, batch_first=True, device="meta")
        return _each_member(layer, x, input_weight, weight, input_bias, bias)
    # `nn.GRU` cannot be batched and has no CPU kernel, which makes a run with small heads five times slower.
    state, states = x.new_zeros(*x.shape[:2], size), []
    bias, weight = bias[:, None], weight.mT.contiguous()
    for step in _affine(x, input_weight, input_bias).unbind(2):
        gates, new = step.split(2 * size, dim=-1)
        state_gates, state_new = torch.baddbmm(bias, state, weight).split(2 * size, dim=-1)
        reset, update = (gates + state_gates).sigmoid().chunk(2, dim=-1)
        state = torch.addcmul(new, reset, state_new).tanh().lerp(state, update)
        states.append(state)
    return torch.stack(states, dim=2)


def _each_member(layer: nn.RNNBase, x: Tensor, *weights: Tensor) -> Tensor:
    """Runs the layer with each member's weights, given in torch's order. They are copied, since cuDNN moves them."""
    names, states = list(dict(layer.named_parameters())), []
    for own, *parts in zip(x, *weights, strict=True):
        copies = {name: part.clone() for name, part in zip(names, parts, strict=True)}
        states.append(torch.func.functional_call(layer, copies, own, tie_weights=False)[0])
    return torch.stack(states)


def along(vector: Tensor, x: Tensor) -> Tensor:
    """Members x width, shaped to meet the last axis of `x`."""
    return vector.view(len(vector), *(1,) * (x.ndim - 2), -1)


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis but one; zero where nothing is real."""
    return (x * (mask / mask.sum(dim=-1, keepdim=True).clamp(min=1))[..., None]).sum(dim=-2)


def attended(x: Tensor, scores: Tensor, mask: Tensor) -> Tensor:
    """The mean over the last axis but one, weighted by a softmax of the real tokens' scores, which are ... x 1."""
    return (x * (scores[..., 0].masked_fill(~mask, MASKED).softmax(dim=-1) * mask)[..., None]).sum(dim=-2)
