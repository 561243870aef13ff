"""The memory layout experiment: no operation gets a channels-last or otherwise strided tensor."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_CHANNELS_LAST = (torch.channels_last, torch.channels_last_3d)
# What these return may share memory with their argument, so a copy would swallow later writes.
_VIEWS = {
    "as_strided", "broadcast_to", "chunk", "detach", "diagonal", "flatten", "imag", "moveaxis", "movedim",
    "narrow", "permute", "real", "reshape", "select", "split", "squeeze", "swapaxes", "t", "transpose",
    "unbind", "unflatten", "unsqueeze", "view_as_complex", "view_as_real",
}  # fmt: skip


class ContiguousLayout(TorchFunctionMode):  # type: ignore[misc]
    """A backward kernel chooses its layout by what the forward call saved, so it is covered too."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name != "is_contiguous" and kwargs.get("memory_format") in _CHANNELS_LAST:
            kwargs["memory_format"] = torch.contiguous_format
        if _computes(function, name) and not kwargs.get("inplace") and kwargs.get("out") is None:
            args = tuple(map(_contiguous, args))
            kwargs = {key: _contiguous(value) for key, value in kwargs.items()}
        result = function(*args, **kwargs)
        # The usual way for images to arrive in channels-last order.
        if name == "permute" and result.ndim == 4 and result.is_contiguous(memory_format=torch.channels_last):
            return result.contiguous()
        return result


def _computes(function: Any, name: str) -> bool:
    """False for what is private, in place or a view, and for methods such as `stride` that only ask."""
    if name.startswith("_") or name.endswith("_") or name in _VIEWS:
        return False
    return getattr(torch.Tensor, name, None) is not function or hasattr(torch, name)


def _contiguous(value: Any) -> Any:
    return value.contiguous() if isinstance(value, torch.Tensor) and value.layout == torch.strided else value
