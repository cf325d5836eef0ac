"""LSTM and GRU recurrences over members x steps x rows x gates, the inputs' share of the gates being given.

Torch's own take one set of weights. The backward passes are written out so that all that does not recur, the weights'
gradient above all, is computed for every step at once.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trimodal.heads.nets.products import multiplier, route, tanh, weight_gradient

_sigmoid_slope = torch.ops.aten.sigmoid_backward
_tanh_slope = torch.ops.aten.tanh_backward


def _recurrence(weight: Tensor, rows: int, precision: str) -> Callable[[Tensor], Tensor]:
    return multiplier(weight, route(weight, rows, precision), rows)


def _weight_gradient(gates: Tensor, states: Tensor, weight: Tensor, precision: str) -> Tensor:
    if states.shape[1] == 1:
        return torch.zeros_like(weight)
    way = route(weight, states.shape[1] * states.shape[2], precision)
    return weight_gradient(states[:, :-1].flatten(1, 2), gates[:, 1:].flatten(1, 2), way)


class LstmSteps(torch.autograd.Function):
    """The gates are in the order output, input, forget, cell."""

    @staticmethod
    def forward(context: Any, given: Tensor, weight: Tensor, precision: str) -> Tensor:
        members, steps, rows, size = *given.shape[:3], weight.shape[-1]
        recur, states = _recurrence(weight, rows, precision), given.new_empty(members, steps, rows, size)
        # tanh(x) is 2 sigmoid(2x) - 1, so one sigmoid serves all four gates.
        stretch, minus_one = given.new_tensor([1, 1, 1, 2]).repeat_interleave(size), given.new_tensor(-1)
        cell, state, context.steps = given.new_zeros(members, rows, size), None, []
        for own, place in zip(given.unbind(1), states.unbind(1), strict=True):
            gates = (own * stretch if state is None else recur(state).add_(own).mul_(stretch)).sigmoid_()
            output, admit, forget, candidate = gates.chunk(4, dim=-1)
            candidate = torch.add(minus_one, candidate, alpha=2)
            before, cell = cell, (forget * cell).addcmul_(admit, candidate)
            shown = torch.add(minus_one, (cell + cell).sigmoid_(), alpha=2)
            state = torch.mul(output, shown, out=place)
            context.steps.append((gates, output, admit, forget, candidate, before, shown))
        context.save_for_backward(weight, states)
        context.precision = precision
        return states

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        weight, states = context.saved_tensors
        size, recur = states.shape[-1], _recurrence(weight.mT, states.shape[2], context.precision)
        found, given = states.new_empty(*states.shape[:3], 4 * size), gradient.unbind(1)
        on_state, on_cell, four = given[-1], torch.zeros_like(states[:, 0]), states.new_tensor(4)
        on_gates = torch.empty_like(context.steps[0][0])
        on_output, on_admit, on_forget, on_candidate = on_gates.chunk(4, dim=-1)
        for step, own in reversed(list(enumerate(found.unbind(1)))):
            gates, output, admit, forget, candidate, before, shown = context.steps[step]
            on_cell.addcmul_(_tanh_slope.default(on_state, shown), output)
            torch.mul(on_state, shown, out=on_output)
            torch.mul(on_cell, candidate, out=on_admit)
            torch.mul(on_cell, before, out=on_forget)
            torch.mul(on_cell, admit * four, out=on_candidate)
            _sigmoid_slope.grad_input(on_gates, gates, grad_input=own)
            if step:
                on_state, on_cell = recur(own).add_(given[step - 1]), on_cell.mul_(forget)
        return found, _weight_gradient(found, states, weight, context.precision), None


class GruSteps(torch.autograd.Function):
    """The gates are in the order reset, update, new. `bias` joins the state's share of the new gate."""

    @staticmethod
    def forward(context: Any, given: Tensor, weight: Tensor, bias: Tensor, precision: str) -> Tensor:
        members, steps, rows, size = *given.shape[:3], weight.shape[-1]
        recur, states = _recurrence(weight, rows, precision), given.new_empty(members, steps, rows, size)
        before, context.steps = given.new_zeros(members, rows, size), []
        for step, (own, state) in enumerate(zip(given.unbind(1), states.unbind(1), strict=True)):
            share = recur(before) if step else torch.zeros_like(own)
            gates = (own[..., : 2 * size] + share[..., : 2 * size]).sigmoid_()
            recalled = share[..., 2 * size :] + bias[:, None]
            new = tanh(torch.addcmul(own[..., 2 * size :], gates[..., :size], recalled))
            gap = before - new
            before = torch.addcmul(new, gates[..., size:], gap, out=state)
            context.steps.append((gates, recalled, new, gap))
        context.save_for_backward(weight, states)
        context.precision = precision
        return states

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, states = context.saved_tensors
        size, recur = states.shape[-1], _recurrence(weight.mT, states.shape[2], context.precision)
        found, on_state, on_news = states.new_empty(*states.shape[:3], 3 * size), gradient[:, -1], []
        for step, own in reversed(list(enumerate(found.unbind(1)))):
            gates, recalled, new, gap = context.steps[step]
            kept = on_state * gates[..., size:]
            on_new = _tanh_slope.default(on_state - kept, new)
            on_news.append(on_new)
            on_gates = torch.cat([on_new * recalled, on_state * gap], dim=-1)
            _sigmoid_slope.grad_input(on_gates, gates, grad_input=own[..., : 2 * size])
            torch.mul(on_new, gates[..., :size], out=own[..., 2 * size :])
            if step:
                on_state = recur(own).add_(kept).add_(gradient[:, step - 1])
        on_weight, on_bias = (
            _weight_gradient(found, states, weight, context.precision),
            found[..., 2 * size :].sum(dim=(1, 2)),
        )
        found[..., 2 * size :] = torch.stack(on_news[::-1], dim=1)
        return found, on_weight, on_bias, None
