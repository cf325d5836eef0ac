"""Matrix products of members x rows x inputs with members x outputs x inputs, each by the fastest route."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

ALIGNED = 4
"""BLAS rounds by a matrix's address, so each member's size is a multiple of this, and its place does not matter."""
_LARGE = 2**14
"""Weights of one member from which a call for each member beats one batched call."""
_LONG = 2**20
"""The same for the multiplications of one product."""
_HUGE = 2**20


def route(weight: Tensor, rows: int, precision: str) -> str:
    """oneDNN uses the widest vector units of any processor; torch's usual BLAS does so on Intel's alone."""
    size = weight.shape[1] * weight.shape[2]
    if size < _LARGE and size * rows < _LONG:
        return "batched"
    if size >= _HUGE and precision == "mixed" and has_bfloat16(weight.device.type):
        return "bfloat16"
    return "onednn" if weight.is_cpu and torch.backends.mkldnn.is_available() else "batched"


def multiplier(weight: Tensor, way: str, rows: int | None = None) -> Callable[[Tensor], Tensor]:
    """Gives x -> x @ weight.mT, outside autograd. With `rows`, the weight is laid out for many such products."""
    if way == "batched":
        turned = weight.mT.contiguous() if rows else weight.mT
        return lambda x: torch.bmm(x, turned)
    if way == "bfloat16":
        weight = weight.bfloat16()
        if not (rows and weight.is_cpu):
            return lambda x: torch.bmm(x.bfloat16(), weight.mT).float()
    members = [torch.ops.mkldnn._reorder_linear_weight(own, rows) if rows else own for own in weight]

    def multiply(x: Tensor) -> Tensor:
        pairs = zip(x.to(weight.dtype), members, strict=True)
        results = [torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "") for left, right in pairs]
        return (torch.stack(results) if len(results) > 1 else results[0].detach().unsqueeze_(0)).float()

    return multiply


@cache
def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def affine(x: Tensor, weight: Tensor, bias: Tensor | None, precision: str) -> Tensor:
    """For `x` with any axes between the members and the inputs."""
    rows = x.reshape(len(x), -1, x.shape[-1])
    way = route(weight, rows.shape[1], precision)
    if way != "batched":
        result = _Product.apply(rows, weight, way)
    elif weight[0].numel() % ALIGNED:
        result = torch.bmm(rows, functional.pad(weight, (0, 0, 0, -weight.shape[1] % ALIGNED)).mT)
        result = result[..., : weight.shape[1]].contiguous()
    else:
        result = torch.bmm(rows, weight.mT)
    return (result if bias is None else result.add_(bias[:, None])).view(*x.shape[:-1], -1)


def weight_gradient(x: Tensor, gradient: Tensor, way: str) -> Tensor:
    """gradient.mT @ x, in the order that has less to transpose."""
    (rows, inputs), outputs = x.shape[1:], gradient.shape[2]
    if way == "onednn" and (rows + outputs) * inputs < rows * outputs:
        return multiplier(gradient.mT, way)(x.mT).mT
    return multiplier(x.mT, way)(gradient.mT)


def tanh(x: Tensor) -> Tensor:
    """Through the sigmoid, since torch's own is up to nine times slower on a CPU."""
    return torch.rsub((x + x).sigmoid_(), -1, alpha=-2)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, way: str) -> Tensor:
        if way == "bfloat16":
            x, weight = x.bfloat16(), weight.bfloat16()
        context.save_for_backward(x, weight)
        context.way = way
        return multiplier(weight, way)(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), way, needed = context.saved_tensors, context.way, context.needs_input_grad
        gradient = gradient.to(x.dtype)
        return (
            multiplier(weight.mT, way)(gradient) if needed[0] else None,
            weight_gradient(x, gradient, way) if needed[1] else None,
            None,
        )
