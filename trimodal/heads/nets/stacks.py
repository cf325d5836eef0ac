"""The sequence network. Tokens are members x examples x steps x dims, the real ones first."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trimodal.heads.nets.layers import MASKED, Net, Tensors, attended, masked_mean
from trimodal.heads.neural import Layout, Stack

_ADDITIVE_UNITS = 128


def read_sequences(net: Net, inputs: Tensors, layout: Layout, dropout: float, width: int) -> Tensor:
    x, mask = inputs["tokens"], inputs["mask"]
    if layout.unfold > 1:
        x = x.unflatten(-1, (-1, layout.unfold)).mT.flatten(-3, -2)
        mask = mask.repeat_interleave(layout.unfold, dim=-1)
    if layout.item_encoder:
        items = _stack(net, "item.", x.flatten(1, 2), mask.flatten(1, 2), layout.item_encoder, dropout)
        mask = mask[..., 0]
        x = items.unflatten(1, mask.shape[1:]) * mask[..., None]
    x = net.dropout(_stack(net, "", x, mask, layout, dropout), dropout if layout.pooled_dropout else 0)
    for number, size in enumerate(layout.dense):
        x = net.dense(f"dense{number}", x, size, bias=not layout.batch_norm)
        x = net.batch_norm(f"dense{number}.norm", x) if layout.batch_norm else x
        x = net.dropout(x.relu() if layout.activation == "relu" else x.tanh(), dropout)
    return net.dense("output", x, width)


def hiding_modalities(
    net: Net, inputs: Tensors, widths: Sequence[int], modalities: Sequence[int], rate: float
) -> Tensors:
    """Modality dropout for blocks that lie side by side, followed by their flags."""
    x, count = inputs["tokens"], len(widths)
    if count == 1 or not net.streams:
        return inputs
    kept = net.dropping_modalities(x[..., -count:].flatten(2, -2).amax(dim=2) > 0, modalities, rate)
    owners = [block for block, width in enumerate(widths) for _ in range(width)] + list(range(count))
    return inputs | {"tokens": x * kept[..., owners].view(*x.shape[:2], *(1,) * (x.ndim - 3), -1)}


def _stack(net: Net, prefix: str, x: Tensor, mask: Tensor, stack: Stack, dropout: float) -> Tensor:
    for number, size in enumerate(stack.conv):
        x = net.conv(f"{prefix}conv{number}", x, size, bias=not stack.batch_norm)
        x = net.batch_norm(f"{prefix}conv{number}.norm", x, mask) if stack.batch_norm else x
        x = x.relu() if mask.all() else x.relu() * mask[..., None]
        if stack.max_pool and (end := x.shape[2] // 2 * 2):
            first, second = (x[:, :, :end] if end < x.shape[2] else x).unflatten(2, (-1, 2)).unbind(3)
            x, mask = first + (second - first).relu(), mask[:, :, 0:end:2]  # `maximum` has a slow gradient
    for number, size in enumerate(stack.recurrent):
        name = f"{prefix}{stack.cell}{number}"
        x = net.dropout(x, dropout if number else 0)
        states, *backward = net.recurrent(
            name, [x, _reversed(x, mask)] if stack.bidirectional else [x], stack.cell, size
        )
        if backward:
            states = torch.cat([states, _reversed(backward[0], mask)], dim=-1)
        x = net.batch_norm(f"{name}.norm", states, mask) if stack.recurrent_norm == "batch" else states
    if stack.recurrent and stack.recurrent_norm == "layer":
        x = net.layer_norm(f"{prefix}norm", x)
    return _pooled(net, f"{prefix}pooling", x, mask, stack)


def _at(x: Tensor, steps: Tensor) -> Tensor:
    return x.gather(2, steps[..., None].expand(*steps.shape, x.shape[-1]))


def _reversed(x: Tensor, mask: Tensor) -> Tensor:
    """The real tokens backwards, still first."""
    if mask.all():
        return x.flip(2)
    steps = torch.arange(x.shape[2], device=x.device)
    return _at(x, torch.where(mask, mask.sum(dim=-1, keepdim=True) - 1 - steps, steps))


def _pooled(net: Net, name: str, x: Tensor, mask: Tensor, stack: Stack) -> Tensor:
    match stack.pooling:
        case "mean":
            return masked_mean(x, mask)
        case "max" | "mean_max":
            highest = (x + ~mask[..., None] * MASKED).amax(dim=2) * mask[..., :1]
            return highest if stack.pooling == "max" else torch.cat([masked_mean(x, mask), highest], dim=-1)
        case "last":
            last = _at(x, (mask.sum(dim=-1, keepdim=True) - 1).clamp(min=0))[:, :, 0]
            if stack.recurrent and stack.bidirectional:  # the backward half ends at the first token
                return torch.cat([last.chunk(2, dim=-1)[0], x[:, :, 0].chunk(2, dim=-1)[1]], dim=-1)
            return last
        case "flatten":
            return (x * mask[..., None]).flatten(2)
        case "attention":
            keys = x
        case "tanh_attention":
            keys = x.tanh()
        case "additive":
            keys = net.dense(f"{name}.hidden", x, _ADDITIVE_UNITS).tanh()
    return attended(x, net.dense(name, keys, 1, bias=False), mask)
