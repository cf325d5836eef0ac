"""Adam, AdamW and Adamax. They act on each number alone, so members do not mix.

Importing torch's own takes longer than a small run's whole training.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from trimodal.heads.neural import Neural

_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8
_FITS_IN_CACHE = 2**16


class Optimiser:
    def __init__(self, weights: Sequence[Tensor], settings: Neural) -> None:
        self.settings, self.steps = settings, 0
        self.parts = [[(part, torch.zeros_like(part), torch.zeros_like(part)) for part in _cut(w)] for w in weights]

    def step(self, gradients: Sequence[Tensor]) -> None:
        self.steps += 1
        for parts, whole in zip(self.parts, gradients, strict=True):
            for (weight, mean, scale), gradient in zip(parts, _cut(whole), strict=True):
                self._move(weight, gradient, mean, scale)

    def _move(self, weight: Tensor, gradient: Tensor, mean: Tensor, scale: Tensor) -> None:
        kind, rate, decay = self.settings.optimiser, self.settings.learning_rate, self.settings.weight_decay
        if decay and kind == "adamw":
            weight.mul_(1 - rate * decay)
        elif decay:
            gradient = gradient.add(weight, alpha=decay)
        mean.lerp_(gradient, 1 - _FIRST)
        rate /= 1 - _FIRST**self.steps
        if kind == "adamax":
            torch.maximum(scale.mul_(_SECOND), gradient.abs().add_(_EPSILON), out=scale)
            weight.addcdiv_(mean, scale, value=-rate)
        else:
            correction = (1 - _SECOND**self.steps) ** 0.5
            scale.mul_(_SECOND).addcmul_(gradient, gradient, value=1 - _SECOND)
            weight.addcdiv_(mean, scale.sqrt().add_(_EPSILON * correction), value=-rate * correction)


def _cut(tensor: Tensor) -> Sequence[Tensor]:
    flat = tensor.detach().reshape(-1)
    return flat.split(_FITS_IN_CACHE) if flat.is_cpu else [flat]
