"""CPU forms of the operators that exist only on the GPU, or that read a buffer which only the GPU fills.

Each takes the call's arguments as attributes, by their names in the operator's schema.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_ATEN = torch.ops.aten
_RNN_KINDS = ("rnn_relu", "rnn_tanh", "lstm", "gru")


def _batch_norm(a: Any) -> Any:
    statistics = a.running_mean, a.running_var, a.training, a.exponential_average_factor, a.epsilon
    return *_ATEN.native_batch_norm(a.input, a.weight, a.bias, *statistics), None


def _batch_norm_backward(a: Any) -> Any:
    statistics = a.running_mean, a.running_var, a.save_mean, a.save_var
    return _ATEN.native_batch_norm_backward(a.grad_output, a.input, a.weight, *statistics, True, a.epsilon, [True] * 3)


def _dropout(a: Any) -> Any:
    """Given the mask that the call drew."""
    if a.train is False:
        return a.input, None
    return a.input * a.draw * (0.0 if a.p == 1 else 1 / (1 - a.p)), a.draw


def _recurrent(a: Any) -> list[Any]:
    if a.dropout and a.train and a.num_layers > 1:
        raise LookupError("cuDNN does not reveal what it drew")
    kind = _RNN_KINDS[a.mode]
    state, has_biases = (a.hx, a.cx) if kind == "lstm" else a.hx, a.weight_stride0 >= 4
    options = a.weight, has_biases, a.num_layers, 0.0, False, a.bidirectional
    if a.batch_sizes:
        return list(getattr(torch, kind)(a.input, torch.tensor(a.batch_sizes), state, *options))
    return list(getattr(torch, kind)(a.input, state, *options, a.batch_first))


def _recurrent_backward(a: Any) -> Any:
    varied = [a.input, a.hx, a.cx if _RNN_KINDS[a.mode] == "lstm" else None, *a.weight]
    with torch.enable_grad():
        leaves = [tensor.requires_grad_() for tensor in varied if tensor is not None]
        pairs = [pair for pair in zip(_recurrent(a), (a.grad_output, a.grad_hy, a.grad_cy)) if pair[1] is not None]
        outputs, cotangents = zip(*pairs)
        found = iter(torch.autograd.grad(outputs, leaves, cotangents, allow_unused=True))
    return [None if tensor is None else next(found) for tensor in varied]


def _plus(tensor: Any, bias: Any) -> Any:
    return tensor if bias is None else tensor + bias


def _lstm_cell(a: Any) -> Any:
    enter, forget, cell, out = (_plus(a.input_gates, a.input_bias) + _plus(a.hidden_gates, a.hidden_bias)).chunk(4, 1)
    gates = enter.sigmoid(), forget.sigmoid(), cell.tanh(), out.sigmoid()
    kept = gates[1] * a.cx + gates[0] * gates[2]
    return gates[3] * kept.tanh(), kept, torch.cat(gates, 1)


def _lstm_cell_backward(a: Any) -> Any:
    enter, forget, cell, out = a.workspace.chunk(4, 1)
    hidden, squashed = torch.zeros_like(a.cy) if a.grad_hy is None else a.grad_hy, a.cy.tanh()
    kept = _plus(hidden * out * (1 - squashed**2), a.grad_cy)
    slopes = enter * (1 - enter), forget * (1 - forget), 1 - cell**2, out * (1 - out)
    gates = torch.cat([kept * cell, kept * a.cx, kept * enter, hidden * squashed], 1) * torch.cat(slopes, 1)
    return gates, kept * forget, gates.sum(0) if a.has_bias else None


def _gru_cell(a: Any) -> Any:
    given, hidden = _plus(a.input_gates, a.input_bias).chunk(3, 1), _plus(a.hidden_gates, a.hidden_bias).chunk(3, 1)
    reset, update = (given[0] + hidden[0]).sigmoid(), (given[1] + hidden[1]).sigmoid()
    new = (given[2] + reset * hidden[2]).tanh()
    return new + update * (a.hx - new), torch.cat([reset, update, new, a.hx, hidden[2]], 1)


def _gru_cell_backward(a: Any) -> Any:
    reset, update, new, before, hidden = a.workspace.chunk(5, 1)
    by_new = a.grad_hy * (1 - update) * (1 - new**2)
    shared = [by_new * hidden * reset * (1 - reset), a.grad_hy * (before - new) * update * (1 - update)]
    gates = torch.cat([*shared, by_new], 1), torch.cat([*shared, by_new * reset], 1)
    return *gates, a.grad_hy * update, *(each.sum(0) if a.has_bias else None for each in gates)


def _rms_norm(a: Any) -> Any:
    axes = tuple(range(-len(a.normalized_shape), 0))
    # By default the epsilon of the type that the kernel computes in.
    epsilon = torch.finfo(torch.promote_types(a.own_type, torch.float32)).eps if a.eps is None else a.eps
    factor = (a.input.square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return a.input * factor * (1 if a.weight is None else a.weight), None


def _rms_norm_backward(a: Any) -> Any:
    axes = tuple(range(-len(a.normalized_shape), 0))
    factor = a.rstd.reshape(*a.input.shape[: axes[0]], *[1] * len(axes))
    normed, pulled = a.input * factor, a.grad_out * (1 if a.weight is None else a.weight)
    by_input = factor * (pulled - normed * (pulled * normed).mean(axes, keepdim=True))
    return by_input, (a.grad_out * normed).reshape(-1, *a.normalized_shape).sum(0)


def _grouped_product(a: Any) -> Any:
    """`offs` cut the two-dimensional factors into groups. What lies past the last is zero here, and unwritten there."""
    left, right = a.self, a.mat2
    if a.offs is None:
        return left @ right
    ends = a.offs.tolist()
    groups = [slice(start, end) for start, end in zip([0, *ends], ends)]
    if left.ndim == right.ndim:
        return torch.stack([left[:, group] @ right[group] for group in groups])
    result = left.new_zeros(left.shape[-2], right.shape[-1])
    for index, group in enumerate(groups):
        if left.ndim == 2:
            result[group] = left[group] @ right[index]
        else:
            result[:, group] = left[index] @ right[:, group]
    return result


CPU_FORMS: dict[str, Callable[[Any], Any]] = {
    "aten.cudnn_batch_norm": _batch_norm,
    "aten.cudnn_batch_norm_backward": _batch_norm_backward,
    "aten.native_dropout": _dropout,
    "aten._cudnn_rnn": _recurrent,
    "aten._cudnn_rnn_backward": _recurrent_backward,
    "aten._thnn_fused_lstm_cell": _lstm_cell,
    "aten._thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "aten._thnn_fused_gru_cell": _gru_cell,
    "aten._thnn_fused_gru_cell_backward": _gru_cell_backward,
    "aten._fused_rms_norm": _rms_norm,
    "aten._fused_rms_norm_backward": _rms_norm_backward,
    "aten._grouped_mm": _grouped_product,
    "aten.cudnn_grid_sampler": lambda a: _ATEN.grid_sampler_2d(a.self, a.grid, 0, 0, True),
    "aten.cudnn_grid_sampler_backward": lambda a: _ATEN.grid_sampler_2d_backward(
        a.grad_output, a.self, a.grid, 0, 0, True, [True, True]
    ),
    "aten.log_sigmoid_backward": lambda a: a.grad_output * (-a.self).sigmoid(),
}
