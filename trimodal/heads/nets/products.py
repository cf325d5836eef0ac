"""Matrix products of members x rows x inputs with members x outputs x inputs, each by the fastest route."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_LARGE = 2**14
"""Weights of one member from which a call for each member beats one batched call."""


def route(weight: Tensor, precision: str) -> str:
    """oneDNN uses the widest vector units of any processor; torch's usual BLAS does so on Intel's alone."""
    if weight.shape[1] * weight.shape[2] < _LARGE:
        return "batched"
    if precision == "bfloat16":
        return precision
    return "onednn" if weight.is_cpu and torch.backends.mkldnn.is_available() else "batched"


def multiplier(weight: Tensor, way: str, rows: int | None = None) -> Callable[[Tensor], Tensor]:
    """Gives x -> x @ weight.mT, outside autograd. With `rows`, the weight is laid out for many such products."""
    if way == "batched":
        turned = weight.mT.contiguous() if rows else weight.mT
        return lambda x: torch.bmm(x, turned)
    if way == "bfloat16":
        weight = weight.bfloat16()
        if not (rows and weight.is_cpu and torch.backends.mkldnn.is_available() and _has_bfloat16()):
            return lambda x: torch.bmm(x.bfloat16(), weight.mT).float()
    members = [torch.ops.mkldnn._reorder_linear_weight(own, rows) if rows else own for own in weight]

    def multiply(x: Tensor) -> Tensor:
        pairs = zip(x.to(weight.dtype), members, strict=True)
        results = [torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "") for left, right in pairs]
        return (torch.stack(results) if len(results) > 1 else results[0][None]).float()

    return multiply


def _has_bfloat16() -> bool:
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()


def affine(x: Tensor, weight: Tensor, bias: Tensor | None, precision: str) -> Tensor:
    """For `x` with any axes between the members and the inputs."""
    rows, way = x.reshape(len(x), -1, x.shape[-1]), route(weight, precision)
    result = torch.bmm(rows, weight.mT) if way == "batched" else _Product.apply(rows, weight, way)
    return (result if bias is None else result + bias[:, None]).view(*x.shape[:-1], -1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, way: str) -> Tensor:
        context.save_for_backward(x, weight)
        context.way = way
        return multiplier(weight, way)(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), way, needed = context.saved_tensors, context.way, context.needs_input_grad
        return (
            multiplier(weight.mT, way)(gradient) if needed[0] else None,
            multiplier(x.mT, way)(gradient.mT) if needed[1] else None,
            None,
        )
