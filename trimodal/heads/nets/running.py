"""Running networks whose weights are settled."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from trimodal.hardware import torch_device
from trimodal.heads.nets.layers import Forward, Net, Tensors
from trimodal.heads.neural import Arrays

_ELEMENTS_AT_ONCE = 2**20


@contextmanager
def computing() -> Iterator[str]:
    """The device, with one CPU thread, since a sum's rounding depends on how many threads share it."""
    threads, device = torch.get_num_threads(), torch_device()
    torch.set_num_threads(1)
    try:
        yield device
    finally:
        torch.set_num_threads(threads)


def on_device(arrays: Arrays, device: str) -> Tensors:
    return {name: torch.from_numpy(np.require(array, None, ["C", "W"])).to(device) for name, array in arrays.items()}


def gathered(inputs: Tensors, examples: torch.Tensor) -> Tensors:
    """`examples` is members x examples."""
    return {name: x.index_select(0, examples.flatten()).unflatten(0, examples.shape) for name, x in inputs.items()}


def portions(inputs: Tensors, examples: torch.Tensor) -> Iterator[Tensors]:
    """The same in parts of bounded size."""
    size = len(examples) * sum(x[0].numel() for x in inputs.values())
    return (gathered(inputs, part) for part in examples.split(max(1, _ELEMENTS_AT_ONCE // size), dim=1))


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
    return Net(on_device(weights, device)), portions(on_device(inputs, device), torch.from_numpy(examples).to(device))
