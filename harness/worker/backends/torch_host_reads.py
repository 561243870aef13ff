"""`forbid_host_reads` for PyTorch.

PyTorch's sync debug mode also fires on uploads and on waits inside its own operations. So it is turned
on only around those calls of the model that hand device values to the host.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

_VALUE_READS = {
    "item", "tolist", "numpy", "cpu", "equal", "allclose", "is_nonzero", "__array__", "__bool__", "__int__",
    "__float__", "__complex__", "__index__", "__contains__", "__format__", "__repr__",
}  # fmt: skip
# The host must read values to know the shape of what these return.
_SHAPE_READS = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}


def reads_values(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this call, given device tensors, needs their values on the host."""
    name = getattr(function, "__name__", "")
    if name in _VALUE_READS or name in _SHAPE_READS:
        return True
    if name == "where":
        return len(args) + len(kwargs) == 1
    if name == "repeat_interleave":
        repeats = kwargs.get("repeats", args[1] if len(args) > 1 else args[0])
        return torch.is_tensor(repeats) and repeats.is_cuda and "output_size" not in kwargs
    if name == "to":
        places = [*args[1:], kwargs.get("device")]
        return any(str(getattr(place, "device", place)) == "cpu" for place in places)
    if name == "copy_":
        return not args[0].is_cuda
    if name == "__getitem__":
        return any(map(_index_reads, args[1] if isinstance(args[1], tuple) else (args[1],)))
    return False


def _index_reads(index: Any) -> bool:
    if isinstance(index, slice):
        return any(torch.is_tensor(part) and part.is_cuda for part in (index.start, index.stop, index.step))
    return bool(torch.is_tensor(index) and index.is_cuda and (index.dtype == torch.bool or index.ndim == 0))


class _Guard(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not reads_values(function, args, kwargs):
            return function(*args, **kwargs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it announces that it is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            return function(*args, **kwargs)
        finally:
            torch.cuda.set_sync_debug_mode("default")


@contextmanager
def watching_backward(mode: Any) -> Iterator[None]:
    """Enter a function mode, also in custom backward functions, which autograd calls outside it."""
    nodes = torch.autograd.function.BackwardCFunction

    def watched(original: Any) -> Any:
        def apply(self: Any, *args: Any) -> Any:
            with mode:
                return original(self, *args)

        return apply

    entries = {name: watched(getattr(nodes, name)) for name in ("apply", "apply_boxed") if name in vars(nodes)}
    with mock.patch.multiple(nodes, **entries), mode:
        yield


def host_reads_forbidden() -> Any:
    return watching_backward(_Guard())
