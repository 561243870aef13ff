"""Makes a PyTorch model's random numbers the same on every device: dropout is off, and the CPU draws the rest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

# Fused kernels draw inside themselves, so these lose their dropout. By function: the rate's name and its position.
_DROPOUT_RATES = {
    "scaled_dot_product_attention": ("dropout_p", 4),
    "multi_head_attention_forward": ("dropout_p", 10),
    **dict.fromkeys(("dropout", "dropout_", "native_dropout"), ("p", 1)),
}
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


@contextmanager
def drawing_alike() -> Iterator[list[str]]:
    """Gives the list of the operators that draw all the same, as it grows."""
    drawing = _DrawingOnCpu()
    with _WithoutDropout(), drawing:
        yield drawing.operators


class _WithoutDropout(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        keyword, position = _DROPOUT_RATES.get(name, ("dropout", None))
        if name in _RECURRENT and len(args) > 6:
            position = 6 if isinstance(args[4], bool) else 5  # a packed sequence has one argument more
        if position is not None and len(args) > position:
            args = (*args[:position], 0.0, *args[position + 1 :])
        elif position is not None and (keyword in kwargs or keyword == "p"):
            kwargs = {**kwargs, keyword: 0.0}
        return function(*args, **kwargs)


class _DrawingOnCpu(TorchDispatchMode):  # type: ignore[misc]
    """In float32 and in plain order whatever is asked for, so that the float64 referee gets the same numbers too."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[str] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping would import the whole compiler

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, function.name()
        fused = any(word in name for word in ("attention", "rnn", "dropout", "rrelu"))
        seeded = torch.Tag.nondeterministic_seeded in function.tags
        self.operators += [name] if seeded and (not fused or "rrelu" in name) else []
        if fused or not seeded or "out" in kwargs:
            return function(*args, **kwargs)
        # The real call gives a result of the right type and layout, on the right device.
        with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            result = function(*args, **kwargs)
        args, kwargs = tree_map(_on_cpu, (args, kwargs))
        if not isinstance(result, torch.Tensor):
            return result
        if any(argument.name == "dtype" for argument in function._schema.arguments) and result.is_floating_point():
            kwargs = {**kwargs, "dtype": torch.float32}
        return result.copy_(function(*args, **kwargs))


def _on_cpu(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        dtype = torch.float32 if value.is_floating_point() else value.dtype
        return value.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return None if isinstance(value, torch.Generator) else value
