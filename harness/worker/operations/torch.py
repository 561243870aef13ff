"""Watches every ATen call, forward and backward, through a dispatch mode."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.worker import trees
from harness.worker.attempt import Attempt
from harness.worker.backend import Program
from harness.worker.operations.call import Place, place_of, present_frames
from harness.worker.operations.checker import Checker
from harness.worker.operations.torch_call import AtenCall, operator_name

# These compute nothing: they allocate, alias, ask about a tensor or hand a number to the host.
_BOOKKEEPING = re.compile(
    r"aten\.((new_)?empty\w*|_unsafe_view|_reshape_alias|set_|resize_?\w*|lift\w*|_local_scalar_dense|record_stream"
    r"|is_\w+|sym_\w+|_use_\w+|_cudnn_rnn_flatten_weight|_cudnn_init_dropout_state|_linalg_check_errors|_assert\w+"
    r"|_pin_memory|_efficientzerotensor|_new_zeros_with_same_feature_meta|_has_same_storage_numel|_fused_sdp_choice)"
    r"|(profiler|prim)\..*"
)


@contextmanager
def watching(attempt: Attempt, program: Program, checker: Checker) -> Iterator[Program]:
    with ExitStack() as stack:
        # A new thread has no autocast, no mode and no excluded dispatch key, so a CPU form runs there as written.
        watcher = _Watcher(attempt, program, checker, stack.enter_context(ThreadPoolExecutor(1)))
        hooks = torch.nn.modules.module
        stack.enter_context(hooks.register_module_forward_pre_hook(watcher.enter_layer))
        stack.enter_context(hooks.register_module_forward_hook(watcher.leave_layer, always_call=True))
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        checker.compiled = program.job.compile is not None or "torch.compile" in program.job.code
        if checker.compiled:
            checker.skip("torch.compile")
        stack.enter_context(_listing_triton_kernels(checker))
        # Loading the weights and fetching the results are no part of the model.
        for name in ("bind", "download"):
            stack.enter_context(
                mock.patch.object(attempt.backend, name, watcher.unwatched(getattr(attempt.backend, name)))
            )
        stack.enter_context(watcher)
        yield replace(program, job=replace(program.job, compile=None, forbid_host_reads=False))


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, attempt: Attempt, program: Program, checker: Checker, thread: ThreadPoolExecutor) -> None:
        super().__init__()
        self._attempt, self._checker, self._thread = attempt, checker, thread
        self._backend = copy.copy(attempt.backend)  # before its methods are wrapped
        self._paths = {
            id(layer): path
            for node in trees.named_leaves("module", program.module).values()
            if isinstance(node, torch.nn.Module)
            for path, layer in node.named_modules()
        }
        self._layers: list[str] = []
        self.is_paused = False
        # By autograd's number for a node: where its forward call was made.
        self._places: dict[int, Place] = {}
        # What a forward call knows and its backward call needs.
        self._memory: dict[int, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under watch, and skipping would import the whole compiler

    def unwatched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def paused(*args: Any) -> Any:
            with mock.patch.object(self, "is_paused", True):
                return function(*args)

        return paused

    def enter_layer(self, layer: Any, _: Any) -> None:
        self._layers.append(self._paths.get(id(layer), type(layer).__name__))

    def leave_layer(self, *_: Any) -> None:
        self._layers.pop()

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, checker, name = kwargs or {}, self._checker, operator_name(function)
        is_view = function.is_view or torch.Tag.inplace_view in function.tags
        if is_view or _BOOKKEEPING.fullmatch(name) or self.is_paused:
            return function(*args, **kwargs)
        call, place = AtenCall(function, args, kwargs, self._backend, self._memory), self._place()
        if not call.is_on_device:
            return function(*args, **kwargs)
        capturing = self._attempt.job.device == "gpu" and torch.cuda.is_current_stream_capturing()
        if capturing or not call.is_plain:
            checker.skip("a CUDA graph" if capturing else name)
        wanted = not capturing and call.is_plain and checker.wants(name, call.identity, call.elements)
        try:
            returned = call.make(keep=wanted)
        except Exception as error:
            checker.raised(error, name, call.description, place)
            raise
        if wanted:
            with call.sparing_generators():
                checker.check(call.as_call(place, self._thread))
        return returned

    def _place(self) -> Place:
        if node := torch._C._current_autograd_node():
            return self._places.get(node._sequence_nr(), Place())
        place = place_of(present_frames(), self._attempt.job.code_file, self._layers[-1] if self._layers else "")
        self._places.setdefault(torch._C._autograd._get_sequence_nr() - 1, place)
        return place


def _listing_triton_kernels(checker: Checker) -> Any:
    """They bypass the dispatcher, and have no reference."""
    kernels = getattr(sys.modules.get("triton.runtime.jit"), "JITFunction", None)
    if kernels is None:
        return ExitStack()
    run = kernels.run

    def listed(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        checker.skip(f"triton.{kernel.fn.__name__}")
        return run(kernel, *args, **kwargs)

    return mock.patch.object(kernels, "run", listed)
