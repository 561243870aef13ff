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
from torch.autograd import forward_ad

from harness.comparison.dtypes import BFLOAT16, EPSILON, Arrays
from harness.notes import Code
from harness.worker import trees
from harness.worker.backend import Adopted, Backend, Cotangent, Named, Program, Run
from harness.worker.backends.torch_compiler import remember_toolchain_checks
from harness.worker.backends.torch_draws import drawing_alike
from harness.worker.backends.torch_host_reads import host_reads_forbidden
from harness.worker.backends.torch_jitter import JitteredOperations
from harness.worker.backends.torch_switches import SWITCHES, global_switches
from harness.worker.backends.torch_tensors import aliases_of, dense, on_host, overwritten, sparse_parameters, weights_of
from harness.worker.code import check_options, model_syntax
from harness.worker.job import CaseMistake, Job, PlacementError

_SPARE_BYTES = 512 << 20
_OPENMP_HARD_PAUSE = 2
_SPENT_GRAPH = re.compile("backward through the graph a second time|modified by an inplace operation")
_REENTRANT = re.compile(r"use_reentrant=True.*incompatible|Checkpointing is not compatible with \.grad")
_NO_DERIVATIVE = re.compile(
    r"is not differentiable with respect to argument|derivative for .* is not implemented"
    r"|out=\.\.\. arguments don't support automatic differentiation"
)
_INDEX_ON_HOST = re.compile(r"(indices|index)\w* to be on (the )?cpu", re.IGNORECASE)
_TASKS = {
    "predict": "harness.worker.prediction.torch.predict",
    "operations": "harness.worker.operations.torch",
    "first_difference": "harness.worker.tasks.first_difference.torch_steps",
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
            "triton": ("triton.language",),
        }
        self.switches = SWITCHES
        self.conjugates = True
        self._seeded_state = 0
        # While draws are made equal: the operators that have drawn.
        self._drawing: list[str] | None = None

    def start(self, device: str, cache: str, cache_everything: bool) -> dict[str, str]:
        loaded = {"version": str(torch.__version__), "float32_matmul": torch.get_float32_matmul_precision()}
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
            "cudnn_allow_tf32": str(torch.backends.cudnn.allow_tf32),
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
            return np.asarray(tensor.view(torch.int16).numpy()).view(BFLOAT16)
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
        return import_module(_TASKS[name])

    def release_memory(self) -> bool:
        if self.native == "cuda" and torch.cuda.memory_reserved() > _SPARE_BYTES:
            torch.cuda.empty_cache()
            return bool(torch.cuda.memory_reserved() <= _SPARE_BYTES)
        return True


class TorchRun(Run):
    def __init__(self, backend: TorchBackend, program: Program) -> None:
        self.backend, self.program = backend, program
        self.outputs: Named = {}
        self._copy_inputs = False
        # An integer input that stays on the CPU.
        self._on_host: str | None = None
        self._load()

    def forward(self) -> tuple[Named, Named]:
        try:
            return self._forward()
        except Exception as error:
            if _INDEX_ON_HOST.search(str(error)) and (done := self._with_index_on_host()):
                return done
            if "leaf Variable that requires grad" not in str(error):
                raise
        # Autograd refuses an in-place change to a leaf, and it was we who made the inputs leaves.
        self._copy_inputs = True
        self._restart()
        return self._forward()

    def _with_index_on_host(self) -> tuple[Named, Named] | None:
        """It was we who moved every input to the device."""
        for name in (name for name in self.program.inputs if self.program.values[name].dtype.kind in "iu"):
            self._on_host = name
            self._restart()
            with suppress(RuntimeError):
                done = self._forward()
                self.program.notes.append(Code.KEPT_ON_HOST.note(name))
                return done
        return None

    def _forward(self) -> tuple[Named, Named]:
        job = self.program.job
        if job.forbid_host_reads and job.compile is not None and job.device == "gpu":
            # The guard would be traced into the compiled graph, so it watches an eager pass of its own.
            with host_reads_forbidden():
                self._evaluate(self.leaves, self.module, compiled=False)
            self._restart()
        with self._guard():
            self.outputs = self._evaluate(self.leaves, self.module)
        return self.outputs, weights_of(self.module)

    @property
    def left_gradients(self) -> Named:
        """What a backward pass has left in `.grad`."""
        left = {name: self.leaves[name].grad for name in self.program.wrt}
        return {name: gradient for name, gradient in left.items() if gradient is not None}

    def pull_back(self, cotangent: Cotangent, order: int) -> list[Named]:
        own = self.left_gradients
        try:
            orders = self._pull_back(cotangent, order)
        except RuntimeError as error:
            if order == 1 and _REENTRANT.search(str(error)):
                return [self._accumulate(cotangent)]
            if order > 1 or not _SPENT_GRAPH.search(str(error)) or not (own or self._has_stepped()):
                raise
            self.program.notes.append(Code.OWN_BACKWARD.note())
            return [own]
        if own:
            self.program.notes.append(Code.OWN_BACKWARD.note())
            prefix = "own." if orders[0] or order > 1 else ""
            orders[-1].update({prefix + name: gradient for name, gradient in own.items()})
        return orders

    def _has_stepped(self) -> bool:
        values = self.program.values
        return not all(torch.equal(self.leaves[name], self.backend.upload(values[name])) for name in self.program.wrt)

    def _pull_back(self, cotangent: Cotangent, order: int) -> list[Named]:
        orders, results = [], self.outputs
        # The model may have frozen some.
        varied = {name: self.leaves[name] for name in self.program.wrt if self.leaves[name].requires_grad}
        for level in range(order):
            live, seeds = self._seeded(results, cotangent, "grad1." * level)
            found = [None] * len(varied)
            if live and varied:
                with self._guard():
                    found = torch.autograd.grad(
                        live, list(varied.values()), seeds, create_graph=level + 1 < order, allow_unused=True
                    )
            results = {name: dense(value) for name, value in zip(varied, found) if value is not None}
            orders.append(results)
        return orders

    def _accumulate(self, cotangent: Cotangent) -> Named:
        """A reentrant checkpoint allows only `backward()`, and the refused pass has spent the graph."""
        self.program.notes.append(Code.REENTRANT.note())
        self._restart()
        live, seeds = self._seeded(self._forward()[0], cotangent, "")
        with self._guard():
            torch.autograd.backward(live, seeds)
        return self.left_gradients

    def _seeded(self, results: Named, cotangent: Cotangent, prefix: str) -> tuple[list[Any], list[Any]]:
        """The results that have a gradient, and their cotangents."""
        live = {name: value for name, value in results.items() if getattr(value, "requires_grad", False)}
        seeds = [
            self.backend.upload(cotangent(prefix + name, tuple(value.shape), _dtype_name(value)))
            .to(value.device)
            .to(value.dtype)
            for name, value in live.items()
        ]
        return list(live.values()), seeds

    def push_forward(self, tangents: Arrays, order: int) -> list[Named]:
        along = {name: self.backend.upload(tangent) for name, tangent in tangents.items()}
        start = {name: self.leaves[name].detach() for name in along}
        with self._guard():
            if order == 2:
                first = lambda at: torch.func.jvp(self._floats_at, (at,), (along,))[1]  # noqa: E731
                return list(torch.func.jvp(first, (start,), (along,)))
            # Unlike torch.func, this lets the model update its buffers.
            with forward_ad.dual_level():
                outputs = self._floats_at({name: forward_ad.make_dual(start[name], along[name]) for name in along})
                found = {name: forward_ad.unpack_dual(value).tangent for name, value in outputs.items()}
        return [{name: tangent for name, tangent in found.items() if tangent is not None}]

    def _restart(self) -> None:
        self.backend.seed(self.program.job.seed)
        self._load()

    def _load(self) -> None:
        """Put fresh inputs and weights on the device."""
        program = self.program
        self.leaves = {name: self.backend.upload(array) for name, array in program.values.items()}
        if self._on_host:
            self.leaves[self._on_host] = self.leaves[self._on_host].cpu()

        def loaded(name: str, node: Any) -> Any:
            if not isinstance(node, torch.nn.Module):
                return self.leaves.get(name, node)
            node.to(self.backend.native).zero_grad()
            if program.job.float64:
                node._apply(lambda t: t.cdouble() if t.is_complex() else t.double() if t.is_floating_point() else t)
            with torch.no_grad():
                for path, weight in weights_of(node, name).items():
                    self.leaves[path] = overwritten(weight, self.leaves[path]) if path in self.leaves else weight
            return node

        self.module = trees.map_leaves("module", program.module, loaded)
        if program.job.gradient and program.job.gradient["mode"] == "reverse":
            for name in program.wrt:
                self.leaves[name].requires_grad_()

    def _evaluate(self, leaves: Named, module: Any, compiled: bool = True) -> Named:
        options = self.program.job.compile
        wrap = (lambda function: torch.compile(function, **options)) if compiled and options is not None else None
        inputs = {name: leaves[name].clone() if self._copy_inputs else leaves[name] for name in self.program.inputs}
        outputs = self.program.outputs_of(self.program.call("model", inputs, wrap, module=module))
        return {name: dense(value) if torch.is_tensor(value) else value for name, value in outputs.items()}

    def _floats_at(self, moved: Named) -> Named:
        """The float outputs with some inputs or weights swapped for others."""
        module = trees.map_leaves("module", self.module, lambda name, node: moved.get(name, node))
        holder = _Holder(module, lambda: self._evaluate({**self.leaves, **moved}, module))
        swaps = {id(self.leaves[name]): value for name, value in moved.items()}
        weights = {path: swaps[id(weight)] for path, weight in holder.named_parameters() if id(weight) in swaps}
        outputs = torch.func.functional_call(holder, weights, ())
        return {
            name: value
            for name, value in outputs.items()
            if torch.is_tensor(value) and (value.is_floating_point() or value.is_complex())
        }

    def _guard(self) -> AbstractContextManager[Any]:
        job = self.program.job
        watched = job.forbid_host_reads and job.device == "gpu" and job.compile is None
        return host_reads_forbidden() if watched else nullcontext()


class _Holder(torch.nn.Module):  # type: ignore[misc]
    """Lets `functional_call` swap weights under a model that is a function."""

    def __init__(self, tree: Any, evaluate: Callable[[], Named]) -> None:
        super().__init__()
        leaves = trees.named_leaves("module", tree).values()
        self.held = torch.nn.ModuleList(leaf for leaf in leaves if isinstance(leaf, torch.nn.Module))
        self.forward = evaluate


def _dtype_name(tensor: Any) -> str:
    """Of the type in which it is downloaded."""
    name = str(tensor.dtype).rpartition(".")[2]
    return name if name in EPSILON else "complex64" if tensor.is_complex() else "float32"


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
