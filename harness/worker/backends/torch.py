"""PyTorch."""

from __future__ import annotations

import ast
import ctypes
import os
import re
import sys
import types
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import torch

from ...comparison.dtypes import Arrays, dtype_of
from .. import trees
from ..backend import Adopted, Backend, Program
from ..code import check_options, model_syntax
from ..job import CaseMistake, Job, PlacementError
from .torch_compiler import remember_toolchain_checks
from .torch_draws import drawing_alike
from .torch_jitter import JitteredOperations
from .torch_kernels import exposing_faults
from .torch_run import TorchRun
from .torch_switches import SWITCHES, global_switches
from .torch_tensors import aliases_of, dense, on_host, sparse_parameters, weights_of
from .torch_tf32 import cudnn_uses_tf32, matmul_precision

_SPARE_BYTES = 512 << 20
_OPENMP_HARD_PAUSE = 2
_NO_DERIVATIVE = re.compile(
    r"is not differentiable with respect to argument|derivative for .* is not implemented"
    r"|out=\.\.\. arguments don't support automatic differentiation"
)
_NO_BACKWARD = re.compile(r"no autograd formula was registered|must implement (either )?the backward")
_TASKS = {
    "predict": "..prediction.torch.predict",
    "operations": "..operations.torch",
    "first_difference": "..tasks.first_difference.torch_steps",
}


class TorchBackend(Backend):
    def __init__(self) -> None:
        self.xp = torch
        self.native = "cpu"
        self.packages = ("torch", "triton")
        self.preload = {
            "reverse-mode": ("torch.fx.experimental.symbolic_shapes",),
            "forward-mode": ("torch._dynamo", "torch._decomp.decompositions_for_jvp"),
            "torch.func.": ("torch._dynamo",),
            # Not Inductor: importing it starts CUDA.
            "compile": ("torch._dynamo",),
            "optim": ("torch._dynamo",),
            "bfloat16": ("ml_dtypes",),
            "triton": ("triton.language",),
        }
        self.switches = SWITCHES
        self.conjugates = True
        self._seeded_state = 0
        # While draws are made equal: the operators that have drawn.
        self._drawing: list[str] | None = None

    def start(self, device: str, cache: str, cache_everything: bool) -> dict[str, str]:
        loaded = {"version": str(torch.__version__), "float32_matmul": matmul_precision()}
        remember_toolchain_checks()
        if device == "cpu":
            return loaded
        if torch.version.cuda is None:
            raise PlacementError(f"PyTorch {torch.__version__} is a build without CUDA: install a CUDA build")
        torch.cuda.init()
        self.native = "cuda"
        torch.empty(1, device="cuda")  # makes the context now, outside any attempt's timeout
        return {
            **loaded,
            "device": torch.cuda.get_device_name(),
            "cuda": torch.version.cuda,
            "cudnn": str(torch.backends.cudnn.version()),
            "cudnn_allow_tf32": str(cudnn_uses_tf32()),
        }

    def precision(self, job: Job, values: Arrays) -> AbstractContextManager[Any]:
        return _default_float64() if job.float64 else nullcontext()

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        self._seeded_state = _cpu_generator_state()
        if self.native == "cuda":
            torch.cuda.manual_seed_all(seed)

    def random_draws(self, code: str) -> str:
        if self._drawing == []:
            return ""  # whatever the model has done to the generators
        draws = []
        if (state := _cpu_generator_state()) != self._seeded_state:
            draws.append(f"cpu {state}")
        if self.native == "cuda" and torch.cuda.default_generators[torch.cuda.current_device()].get_offset():
            draws.append("gpu")
        if "Generator" in code and any(map(_makes_device_generator, model_syntax(code))):
            draws.append(f"own generator on {self.native}")
        return ", ".join(draws)

    def upload(self, array: np.ndarray) -> Any:
        return on_host(array).to(self.native)

    def download(self, value: Any) -> np.ndarray:
        tensor = dense(value.detach()).cpu().resolve_conj().resolve_neg()
        if tensor._is_zerotensor():  # it has no memory to read
            tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy()).view(dtype_of("bfloat16"))
        if tensor.dtype == torch.complex32:
            tensor = tensor.to(torch.complex64)
        elif tensor.is_floating_point() and tensor.element_size() == 1:
            tensor = tensor.float()
        return np.asarray(tensor.numpy())

    def device_of(self, value: Any) -> str | None:
        return ("gpu" if value.is_cuda else "cpu") if isinstance(value, torch.Tensor) else None

    def synchronize(self) -> None:
        if self.native == "cuda":
            torch.cuda.synchronize()

    def adopt(self, built: Any, program: Program) -> Adopted:
        def as_tensor(name: str, leaf: Any) -> Any:
            return self.upload(leaf) if isinstance(leaf, np.ndarray) else leaf

        built = trees.map_leaves("module", built, as_tensor)
        weights, loose = weights_of(built), trees.named_leaves("module", built)
        if any(map(torch.nn.parameter.is_lazy, weights.values())):
            raise CaseMistake("build() returned a lazy module; call it once in build(), so that it has weights")
        parameters = [name for name, weight in weights.items() if name in loose or weight.requires_grad]
        return Adopted(built, weights, parameters, aliases_of(built), sparse_parameters(built))

    def bind(self, program: Program) -> TorchRun:
        check_options(torch.compile, program.job.compile)
        return TorchRun(self, program)

    def global_state(self) -> dict[str, Any]:
        return global_switches()

    @contextmanager
    def importing(self, own_device: bool) -> Iterator[None]:
        # Asking NVML whether there is a GPU leaves CUDA unstarted. But all workers would inherit the answer.
        variables = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"} if own_device else {}
        added = variables.keys() - os.environ.keys()
        os.environ.update({name: variables[name] for name in added})
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)
            # OpenMP's threads, if an import has started them, would hang a fork.
            with suppress(AttributeError):  # a runtime older than OpenMP 5
                ctypes.CDLL(torch._C.__file__).omp_pause_resource_all(_OPENMP_HARD_PAUSE)

    def reset(self) -> None:
        dynamo = sys.modules.get("torch._dynamo.convert_frame")
        if dynamo and dynamo.input_codes.seen:
            torch.compiler.reset()  # or one model's recompilations would count against the next one's limit

    def lacks_derivative(self, error: Exception) -> bool:
        return bool(_NO_DERIVATIVE.search(str(error)))

    def lacks_backward(self, error: Exception) -> bool:
        return bool(_NO_BACKWARD.search(str(error)))

    def exposing(self, program: Program) -> AbstractContextManager[list[str]]:
        return exposing_faults(program)

    @contextmanager
    def with_same_draws(self, program: Program) -> Iterator[Program]:
        with drawing_alike() as self._drawing:
            try:
                yield replace(program, job=replace(program.job, compile=None))
            finally:
                self._drawing = None

    @contextmanager
    def with_jitter(self, program: Program) -> Iterator[Program]:
        with JitteredOperations(program.job.nudge_seed):
            yield replace(program, job=replace(program.job, compile=None))

    def task_module(self, name: str) -> types.ModuleType | None:
        return import_module(_TASKS[name], __package__)

    def timing(self) -> AbstractContextManager[Any]:
        """A GPU's backward pass would go to a thread on another core, whose speed the yardsticks do not show."""
        return torch.autograd.set_multithreading_enabled(False)  # type: ignore[no-any-return]

    def peak_memory(self, step: Callable[[], None]) -> int | None:
        torch.cuda.reset_peak_memory_stats()
        step()
        return int(torch.cuda.max_memory_allocated())

    def release_memory(self) -> bool:
        if self.native == "cuda" and torch.cuda.memory_reserved() > _SPARE_BYTES:
            torch.cuda.empty_cache()
            return bool(torch.cuda.memory_reserved() <= _SPARE_BYTES)
        return True


def _cpu_generator_state() -> int:
    return zlib.crc32(torch.default_generator.get_state().numpy().tobytes())


def _makes_device_generator(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or ast.unparse(node.func) not in ("torch.Generator", "xp.Generator"):
        return False
    return any(ast.unparse(value) != "'cpu'" for value in [*node.args, *(word.value for word in node.keywords)])


@contextmanager
def _default_float64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def backend() -> Backend:
    return TorchBackend()
