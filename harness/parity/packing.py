"""Pickles a call with gaps where its arrays and modules were, since each target brings its own."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from harness.worker.packed_call import Gap


@dataclass(frozen=True)
class Packed:
    content: bytes
    has_weights: bool
    # Every gap is the function itself or a whole argument, so nothing need be unpickled during a call.
    is_plain: bool


def is_array(value: Any) -> bool:
    """A key of JAX's is none: it is the same on every device, and has no NumPy form."""
    shaped = hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)
    return shaped and not is_module(value) and not str(value.dtype).startswith("key<")


def is_module(value: Any) -> bool:
    return bool(_home_of_base(value, "Module"))


def pack(function: Any, args: tuple[Any, ...], inputs: list[Any]) -> Packed:
    """The form that `PackedCall` reads. `inputs` are the arrays that the case passes to its model."""
    gaps = {id(array): Gap("input", index, strides=_strides(array)) for index, array in enumerate(inputs)}
    parts = [function, *args]
    with _tests_by_value():
        held = _held(parts, gaps)
        # Modules first, since an optimiser refers to their parameters and must get those of the target.
        weights = [value for value in held if is_module(value)]
        for index, module in enumerate(weights):
            gaps[id(module)] = Gap("weight", index)
            for path, tensor in _tensors_of(module):
                gaps.setdefault(id(tensor), Gap("weight", index, path))
        for array in (value for value in held if id(value) not in gaps):
            constant = not getattr(array, "requires_grad", True)
            gaps[id(array)] = Gap("weight", len(weights), strides=_strides(array), constant=constant)
            weights.append(array.detach().cpu() if hasattr(array, "detach") else array.get())
        whole = [gaps.get(id(part), part) for part in parts]
        nested: list[Gap] = []

        def gap_for(value: Any) -> Gap | None:
            if gap := gaps.get(id(value)):
                nested.append(gap)
            return gap

        call = _dumps(whole, gap_for)
        return Packed(cloudpickle.dumps((weights, call, not nested)), bool(weights), not nested)


def _held(parts: list[Any], known: dict[int, Gap]) -> list[Any]:
    """The modules and device arrays that the call reaches, but not those inside a module."""
    found: dict[int, Any] = {}

    def visit(value: Any) -> int | None:
        if id(value) in known:
            return 0
        # A Linen module has no weights until it is initialised, which only the function itself can be.
        home = _home_of_base(value, "Module")
        if (home and (not home.startswith("flax.linen") or value is parts[0])) or _must_move(value):
            found[id(value)] = value
            return 0
        return None

    _dumps(parts, visit)
    return list(found.values())


def _must_move(value: Any) -> bool:
    """JAX moves what a function captures by itself, and PyTorch lets a lone number stay on the host."""
    if _home_of_base(value, "Tensor") == "torch":
        return bool(value.ndim or value.requires_grad)
    return _home_of_base(value, "ndarray").startswith("cupy")


def _home_of_base(value: Any, name: str) -> str:
    homes = (kind.__module__ for kind in type(value).__mro__ if kind.__name__ == name)
    return next((home for home in homes if home.startswith(("torch", "flax", "equinox", "cupy"))), "")


def _tensors_of(module: Any) -> list[tuple[str, Any]]:
    return [*module.named_parameters(), *module.named_buffers()] if hasattr(module, "named_buffers") else []


def _strides(array: Any) -> tuple[int, ...] | None:
    """In elements. None for the row-major layout that inputs have anyway."""
    if hasattr(array, "is_contiguous"):
        return None if array.is_contiguous() else tuple(array.stride())
    if hasattr(array, "flags") and not array.flags.c_contiguous:
        return tuple(stride // np.dtype(array.dtype).itemsize for stride in array.strides)
    return None


def _dumps(value: Any, stand_in: Callable[[Any], Any]) -> bytes:
    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> Any:
            return stand_in(part)

    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()


@contextmanager
def _tests_by_value() -> Iterator[None]:
    """A test module's functions go by value, since pytest may have imported it under no findable name."""
    with ExitStack() as stack:
        for module in list(sys.modules.values()):
            if "@pytest_ar" in getattr(module, "__dict__", ()) and "-packages" not in os.fspath(module.__file__ or ""):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
