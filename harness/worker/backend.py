"""What a library must provide. This is the whole interface for adding one."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..comparison.dtypes import Arrays
from ..notes import Code, listing
from .code import arguments_for, arguments_of_module
from .job import CaseMistake, Job
from .trees import Branches, arrays_in, branches

# Results on the device, by name.
Named = dict[str, Any]
Switch = Callable[[], AbstractContextManager[Any]]
# Gives the seeded cotangent for a result, from its name, shape and dtype.
Cotangent = Callable[[str, tuple[int, ...], str], np.ndarray]


@dataclass(frozen=True)
class Program:
    """A case's model with its numbers, ready for a backend to run."""

    job: Job
    code: types.ModuleType
    # `xp`, `target`, `seed` and the matrix's values.
    constants: dict[str, Any]
    # The inputs' names, in order.
    inputs: list[str]
    # Inputs and weights as this attempt gets them, and before any nudging or widening.
    values: Arrays
    originals: Arrays
    # What `Backend.adopt` made of the module.
    module: Any = None
    # The names in `values` to differentiate by.
    wrt: list[str] = field(default_factory=list)
    # A backend may add to the attempt's notes.
    notes: list[str] = field(default_factory=list)
    # From `Backend.namespaces`. An input or a matrix key of the same name comes first.
    namespaces: dict[str, Any] = field(default_factory=dict)
    # While it is being timed: what `once` has made.
    kept: dict[Hashable, Any] | None = None

    def once(self, key: Hashable, make: Callable[..., Any], *arguments: Any) -> Any:
        """For uploads and compiled functions, which a call that is timed must not make anew."""
        if self.kept is None:
            return make(*arguments)
        if key not in self.kept:
            self.kept[key] = make(*arguments)
        return self.kept[key]

    def call(self, name: str, arrays: Mapping[str, Any], wrap: Any = None, **more: Any) -> Any:
        """Call one of the code's functions. `wrap` may compile it first."""
        offered = {**self.namespaces, **{key: arrays[key] for key in self.inputs}, **self.constants, **more}
        if offered.get("module", True) is None:
            del offered["module"]
        if name == "model" and self.job.reference_function and not self.job.runs_kernel:
            name = self.job.reference_function
        if name == "model" and not hasattr(self.code, "model"):
            positional, named = arguments_of_module(more["module"], {key: arrays[key] for key in self.inputs})
            return (wrap(_call_module) if wrap else _call_module)(more["module"], *positional, **named)
        function = getattr(self.code, name)
        chosen = arguments_for(function, offered, [*self.inputs, *self.job.matrix])
        return (wrap(function) if wrap else function)(**chosen)

    def outputs_of(self, returned: Any, branches_of: Branches = branches) -> Named:
        """The arrays and numbers in what the model returned, by `output...`."""
        outputs, others = arrays_in(returned, branches_of)
        if others and not outputs:
            raise CaseMistake(f"{others[0]}; expected arrays, or containers of them")
        if others:
            self.notes.append(Code.NOT_ARRAYS.note(listing(others)))
        return outputs


def _call_module(module: Any, /, *positional: Any, **named: Any) -> Any:
    return module(*positional, **named)


@dataclass(frozen=True)
class Adopted:
    """What `build` returned, taken apart."""

    module: Any
    # Device arrays by `module.<path>`, and which of them are parameters.
    weights: Named
    parameters: list[str]
    # For each further name of a tied weight, its name in `weights`.
    aliases: dict[str, str] = field(default_factory=dict)
    # Parameters that cannot be among `weights`.
    left_out: list[str] = field(default_factory=list)


class Run(Protocol):
    """A program with fresh inputs and weights on the device."""

    # Optional: remarks for the report, read after the gradient.
    notes: Sequence[str] = ()

    @property
    def left_gradients(self) -> Named:
        """Optional. After `forward`: the gradients that the model's own backward pass left, by the names in `wrt`."""
        return {}

    @property
    def inputs(self) -> Named:
        """Optional. After `forward`: the inputs that the model was given, where it could change them in place."""
        return {}

    @property
    def has_own_gradient(self) -> bool:
        """Optional. Whether the library takes the gradient, so that its time is worth knowing."""
        return True

    def differentiable(self, outputs: Named) -> list[str]:
        """Optional. Those of the outputs for which the library has recorded a gradient."""
        return list(outputs)

    def forward(self) -> tuple[Named, Named]:
        """The outputs by `output...`, and the weights afterwards by `module...`."""

    def pull_back(self, cotangent: Cotangent, order: int) -> list[Named]:
        """After `forward`: for each order, the gradients by the names in `wrt`."""

    def push_forward(self, tangents: Arrays, order: int) -> list[Named]:
        """In place of `forward`: for each order, the outputs' derivatives along the tangents."""


class Backend(Protocol):
    """One library. Making one imports the library, and must touch no device: workers fork afterwards."""

    xp: Any
    native: Any
    # Top-level packages in which a patch retires the worker.
    packages: Sequence[str]
    # Slow imports that touch no device, by a word of the code or of its options that calls for them.
    preload: Mapping[str, Sequence[str]]
    # Experiments by name. `tf32` turns TF32 off.
    switches: Mapping[str, Switch]
    # Whether a complex gradient is the conjugate of the derivative, as in PyTorch and unlike JAX.
    conjugates: bool

    def start(self, device: str, cache: str, cache_everything: bool) -> dict[str, str]:
        """Take the device or raise PlacementError, cache kernels in `cache`, and describe what is loaded."""

    def precision(self, job: Job, values: Arrays) -> AbstractContextManager[Any]:
        """Whatever the library needs to compute in these values' types."""

    def seed(self, seed: int) -> None: ...

    def random_draws(self, code: str) -> str:
        """Empty if nothing was drawn since `seed`. Else text that is equal where the numbers were equal."""

    def upload(self, array: np.ndarray) -> Any: ...

    def download(self, value: Any) -> np.ndarray: ...

    def device_of(self, value: Any) -> str | None:
        """`gpu` or `cpu` for one of the library's arrays, and None for anything else."""

    def synchronize(self) -> None:
        """Wait for the device, so that an asynchronous error is raised in the phase that caused it."""

    def adopt(self, built: Any, program: Program) -> Adopted: ...

    def bind(self, program: Program) -> Run: ...

    def global_state(self) -> dict[str, Any]:
        """The library's global switches. A case that leaves one changed retires its worker."""

    def release_memory(self) -> bool:
        """Give spare device memory back. False if much is held that only a new process would free."""

    # The rest is optional.

    def importing(self, own_device: bool) -> AbstractContextManager[Any]:
        """Held while the server imports a case's packages. With `own_device`, all its workers see what it sees."""
        return nullcontext()

    def can_fork(self) -> bool:
        """False once an import has started something that a fork does not survive."""
        return True

    def reset(self) -> None:
        """Before a model is loaded anew: forget what was compiled for earlier ones."""
        return

    def lacks_derivative(self, error: Exception) -> bool:
        """Whether this error says that a gradient was asked of an argument that has none."""
        return False

    def namespaces(self) -> dict[str, Any]:
        """What the code may ask for by name, beside `xp`."""
        return {}

    def lacks_backward(self, error: Exception) -> bool:
        """Whether this error says that a kernel was given no rule for its gradient."""
        return False

    def exposing(self, program: Program) -> AbstractContextManager[list[str]]:
        """Held while a kernel runs on the GPU: free memory holds NaN, and side streams are held up.

        It gives a list, which is not empty afterwards if a side stream was used.
        """
        return nullcontext([])

    def with_same_draws(self, program: Program) -> AbstractContextManager[Program]:
        """The program to run such that its random numbers are the same on every device, or are switched off."""
        raise LookupError("this library cannot make random numbers equal")

    def with_jitter(self, program: Program) -> AbstractContextManager[Program]:
        """The program to run, on the CPU, as `Variation.jittered` says. `job.nudge_seed` seeds it."""
        raise LookupError("this library cannot move the results of its operations")

    def timing(self) -> AbstractContextManager[Any]:
        """Held while calls are timed."""
        return nullcontext()

    def peak_memory(self, step: Callable[[], None]) -> int | None:
        """The most bytes that the library has in use on the GPU during a step, which has been taken before."""
        return None

    def task_module(self, name: str) -> types.ModuleType | None:
        """The library's part of the task `predict`, `operations` or `first_difference`."""
        return None


class WithDefaults:
    """A backend or a run that does not derive from its protocol still gets the optional members."""

    def __init__(self, own: Any, protocol: type) -> None:
        self._own, self._protocol = own, protocol

    def __getattr__(self, name: str) -> Any:
        if hasattr(self._own, name) or name not in vars(self._protocol):
            return getattr(self._own, name)
        default = vars(self._protocol)[name]
        return default.__get__(self) if hasattr(default, "__get__") else default


def with_defaults(own: Any, protocol: type) -> Any:
    return own if protocol in type(own).__mro__ else WithDefaults(own, protocol)
