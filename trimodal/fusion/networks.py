"""The networks of the intermediate fusion rules. `modalities` numbers the modality of each block."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from trimodal.heads.nets.layers import MASKED, Net, Tensors, along, attended, masked_mean

Body = Callable[[Net, Tensors, Tensor, Sequence[int]], Tensor]
"""From the inputs and the blocks that are present, members x examples x blocks, to one vector an example."""

_NEAR_SECONDS = 5.0


def fuse(
    net: Net, inputs: Tensors, body: Body, modalities: Sequence[int], dropout: float, modality_dropout: float
) -> Tensor:
    """The body's output starts at zero, and is added to the prior and to each present modality's linear evidence."""
    present = net.dropping_modalities(inputs["present"], modalities, modality_dropout)
    owners = torch.tensor(modalities, device=present.device)
    proportions = present / (present.float() @ (owners[:, None] == owners).float()).clamp(min=1)
    linear = inputs["prior"] + (inputs["evidence"] * proportions[..., None]).sum(dim=2)
    features = net.dropout(body(net, inputs, present, modalities), dropout)
    return linear + net.dense("output", features, linear.shape[-1], gain=0)


def cross_attend(
    net: Net, inputs: Tensors, present: Tensor, modalities: Sequence[int], width: int, heads: int
) -> Tensor:
    """Each token attends to the other modalities' tokens, and is multiplied by what it finds there."""
    embedded = [net.dense(f"embed{block}", inputs[f"tokens{block}"], width) for block in range(len(modalities))]
    tokens = torch.cat(embedded, dim=2)
    blocks = [block for block, own in enumerate(embedded) for _ in range(own.shape[2])]
    owners = torch.tensor([modalities[block] for block in blocks], device=tokens.device)
    real = (inputs["mask"] & present[..., blocks]).float()
    foreign = (owners[:, None] != owners).float()
    # Scores are keys x queries, and a key is the token itself: one map on the queries does the work of two.
    queries = net.dense("query", tokens, heads * width, gain=width**-0.5).unflatten(-1, (heads, width)).flatten(2, 3)
    scores = (tokens @ queries.mT).unflatten(-1, (-1, heads))
    scores = scores + ((1 - real[..., None] * foreign) * MASKED)[..., None]
    if "times" in inputs:
        scores = scores + _nearness(inputs)[..., None] * along(net.weight("nearness", (heads,), centre=2), scores)
    gathered = scores.flatten(-2).softmax(dim=2).mT @ tokens
    found = net.dense("value", gathered.unflatten(2, (-1, heads)).flatten(-2), width, gain=3**0.5)
    # Every present block has the same weight, however many tokens it has; a modality on its own finds nothing.
    same_block = torch.tensor(blocks, device=tokens.device)
    proportions = real / (real @ (same_block[:, None] == same_block).float()).clamp(min=1)
    proportions = proportions / proportions.sum(dim=-1, keepdim=True).clamp(min=1)
    joint = (tokens * found * (proportions * (real @ foreign > 0))[..., None]).sum(dim=2)
    own = (tokens * proportions[..., None]).sum(dim=2)
    return torch.cat([joint, net.dense("hidden", torch.cat([own, joint], dim=-1), width).relu()], dim=-1)


def _nearness(inputs: Tensors) -> Tensor:
    """Tokens x tokens: one at the same moment, falling with the time between, and zero without a shared clock."""
    times, clocks = inputs["times"], inputs["clocks"]
    shared = (clocks[..., None] == clocks[..., None, :]) & (clocks[..., None] >= 0)
    return shared / (1 + (times[..., None] - times[..., None, :]).abs() / _NEAR_SECONDS)


def gate(net: Net, inputs: Tensors, present: Tensor, modalities: Sequence[int], width: int) -> Tensor:
    """A softmax over the present blocks, which sees them all, mixes their hidden vectors."""
    tokens = [inputs[f"tokens{block}"] for block in range(len(modalities))]
    masks = inputs["mask"].split([own.shape[2] for own in tokens], dim=-1)
    branches = [
        masked_mean(net.dense(f"embed{block}", own, width).tanh(), mask)
        for block, (own, mask) in enumerate(zip(tokens, masks, strict=True))
    ]
    hidden = torch.stack(branches, dim=2) * present[..., None]
    mixed = attended(hidden, net.dense("gate", hidden.flatten(2), len(branches))[..., None], present)
    return net.dense("hidden", mixed, width).relu()
