"""Plain attention as the CPU form of each fused kernel, given the mask that its dropout drew."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

# The plain form holds every score in float64, several times over.
_MOST_SCORES = 1 << 27


def dropout_mask_of(given: Any, again: Callable[..., Any]) -> Any:
    """With equal scores, and values that are rows of the identity, the output shows which weights were kept.

    `again(**changes)` makes the call once more, with the generator as it was.
    """
    keys, width = given.value.shape[-2:]
    level = {
        name: torch.zeros_like(value)
        for name in ("query", "key", "attn_bias")
        if torch.is_tensor(value := getattr(given, name, None))
    }
    if "attn_bias" in level:  # the kernel wants its rows padded as they were
        level["attn_bias"] = given.attn_bias.new_zeros(*given.attn_bias.shape[:-1], -keys % 16 + keys)[..., :keys]
    columns = []
    for start in range(0, keys, width):
        value = torch.zeros_like(given.value)
        count = min(width, keys - start)
        value[..., start : start + count, :count] = torch.eye(count, dtype=value.dtype, device=value.device)
        columns.append((again(**level, value=value)[..., :count] != 0).cpu())
    return torch.cat(columns, -1)


def _weights(a: Any, from_end: bool) -> tuple[Any, Any, float]:
    """The softmax of the scores, what dropout multiplies it by, and the scale."""
    rows, columns = a.query.shape[-2], a.key.shape[-2]
    if a.query.shape[:-1].numel() * columns > _MOST_SCORES or getattr(a, "cum_seq_q", None) is not None:
        raise LookupError("it is too large, or its sequences are packed")
    scale = a.query.shape[-1] ** -0.5 if a.scale is None else a.scale
    scores = a.query @ _per_query_head(a.key, a).mT * scale
    if getattr(a, "attn_bias", None) is not None:
        scores = scores + a.attn_bias
    if a.is_causal:
        visible = torch.ones(rows, columns, dtype=torch.bool).tril(columns - rows if from_end else 0)
        scores = scores.masked_fill(~visible, -torch.inf)
    # A row that sees nothing gives zeros.
    weights = scores.softmax(-1).masked_fill((scores == -torch.inf).all(-1, keepdim=True), 0)
    return weights, a.draw.to(weights.dtype) / (1 - a.dropout_p) if a.dropout_p else 1.0, scale


def _per_query_head(tensor: Any, a: Any) -> Any:
    return tensor.repeat_interleave(a.query.shape[-3] // tensor.shape[-3], -3)


def _forward(a: Any, from_end: bool = False) -> Any:
    """The other results mean something to the kernel's own backward pass alone."""
    weights, kept, _ = _weights(a, from_end)
    return [weights * kept @ _per_query_head(a.value, a)]


def _backward(a: Any, from_end: bool = False) -> Any:
    """From the forward call's own output, as the kernels work."""
    weights, kept, scale = _weights(a, from_end)
    pulled = a.grad_out if hasattr(a, "grad_out") else a.grad_out_
    by_scores = weights * (pulled @ _per_query_head(a.value, a).mT * kept - (pulled * a.out).sum(-1, keepdim=True))
    by_key, by_value = by_scores.mT @ a.query * scale, (weights * kept).mT @ pulled
    shared = (each.unflatten(-3, (a.key.shape[-3], -1)).sum(-3) for each in (by_key, by_value))
    return by_scores @ _per_query_head(a.key, a) * scale, *shared, by_scores


# FlashAttention lines a causal mask up with the last key, and the others with the first.
ATTENTION_FORMS: dict[str, Callable[[Any], Any]] = {
    f"aten._scaled_dot_product_{kernel}_attention{suffix}": partial(form, from_end=kernel == "flash")
    for kernel in ("flash", "efficient", "cudnn")
    for suffix, form in (("", _forward), ("_backward", _backward))
}
