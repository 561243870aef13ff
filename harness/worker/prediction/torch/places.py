"""Where each tensor would live. The mark is kept on its storage, so that views share it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

GPU, HOST, UNKNOWN = "gpu", "host", "unknown"
# What PyTorch's own Python code is told of a GPU tensor: it takes its CPU paths, yet passes the place on.
INNER_GPU = torch.device("cpu", 1)
_MARK = "_gpucompat_place"


def tensors_in(tree: Any) -> Iterator[Any]:
    if isinstance(tree, torch.Tensor):
        yield tree
    elif isinstance(tree, (list, tuple, dict)):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from tensors_in(branch)


def place_of(tensor: Any) -> str:
    return str(getattr(holder(tensor), _MARK, UNKNOWN))


def arrays_on(place: str, tree: Any) -> bool:
    return any(tensor.ndim and tensor.numel() and place_of(tensor) == place for tensor in tensors_in(tree))


def mark(tree: Any, place: str) -> None:
    """Mark the tensors that are new. Memory never moves, so a first mark stands."""
    for tensor in tensors_in(tree):
        vars(holder(tensor)).setdefault(_MARK, UNKNOWN if tensor.is_meta else place)


def holder(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else tensor


def place_named(device: Any) -> str | None:
    """The place that an argument names, and None if it is no device."""
    if isinstance(device, bool) or not isinstance(device, (int, str, torch.device)):
        return None
    if isinstance(device, int) or device == INNER_GPU or str(device).startswith("cuda"):
        return GPU
    return HOST if str(device).startswith("cpu") else UNKNOWN
