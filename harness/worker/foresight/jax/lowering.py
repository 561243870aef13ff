"""Lowers for CUDA, and picks out the errors that do not come from the lack of a GPU."""

from __future__ import annotations

import math
import re
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import jax
from jax._src import core
from jax._src.interpreters import mlir

from harness.worker.foresight.limits import limits_on, refusals
from harness.worker.foresight.sight import Sight, Stack, present_stack

_NO_RULE = re.compile(r"translation rule for primitive '(\w+)' not found for platform cuda")
_ON_ANY_DEVICE = re.compile(
    r"can't apply forward-mode autodiff \(jvp\) to a custom_vjp"
    r"|Differentiation rule for '\w+' not implemented"
)
# Checks that look at shapes and types alone, by the end of the file's path and the function.
_CHECKS = re.compile(r"pallas/triton/lowering\.py:\w+$|cudnn/fused_attention_stablehlo\.py:check_layout$")
_LOCATION = re.compile(r'"([^"]+)":(\d+):\d+')


def lower_for_cuda(traced: Any, sight: Sight) -> None:
    try:
        module = traced.lower(lowering_platforms=("cuda",)).compiler_ir()
    except Exception as error:
        vouch_if_certain(error, sight)
        raise
    # Walking a large module is slow, and printing it is not.
    if not any(limits_on("jax", name) for name in set(re.findall(r"stablehlo\.\w+", str(module)))):
        return
    for operation in _operations(module.operation):
        if limits_on("jax", operation.name):
            for _, refusal in refusals("jax", operation.name, _convolution_facts(operation).get):
                places = _LOCATION.findall(str(operation.location))[::-1]
                raise sight.vouch(refusal, [traceback.FrameSummary(f, int(line), "?") for f, line in places])


def vouch_if_certain(error: Exception, sight: Sight) -> None:
    stack = _stack_behind(error)
    if missing := _NO_RULE.search(str(error)):
        # With no rule for the CPU either, it is one that the CUDA plugin would have registered.
        certain = any(primitive.name == missing[1] for primitive in mlir._platform_specific_lowerings["cpu"])
    else:
        last = traceback.extract_tb(error.__traceback__)[-1]
        checked = _CHECKS.search(f"{last.filename}:{last.name}") and error.__context__ is None
        certain = bool(_ON_ANY_DEVICE.search(str(error))) or bool(
            checked and isinstance(error, (ValueError, NotImplementedError))
        )
    if certain and sight.stack_of(error) is None:
        sight.vouch(error, stack)


def lowering_each_operation(sight: Sight) -> AbstractContextManager[Any]:
    """Run eagerly on the CPU, for a model whose path depends on its values."""

    class Lowering(core.EvalTrace):  # type: ignore[misc]
        def process_primitive(self, primitive: Any, args: Any, params: Any) -> Any:
            if _may_differ(primitive, params):
                with core.eval_context():
                    staged = jax.jit(lambda *operands: primitive.bind(*operands, **params))
                    lower_for_cuda(staged.trace(*args), sight)
            with core.eval_context():
                return super().process_primitive(primitive, args, params)

    return core.set_current_trace(Lowering())  # type: ignore[no-any-return]


def _may_differ(primitive: Any, params: dict[str, Any]) -> bool:
    """Most primitives have one rule for all platforms, and lowering them would only take time."""
    if primitive not in mlir._lowerings or primitive.name in ("conv_general_dilated", "pallas_call"):
        return True
    return any(
        _may_differ(eqn.primitive, eqn.params)
        for jaxpr in core.jaxprs_in_params(params)
        for eqn in jaxpr.eqns
    )


def _stack_behind(error: BaseException) -> Stack:
    """JAX gives the line that staged an operation as the cause of an error in its lowering."""
    stack = present_stack() + list(traceback.extract_tb(error.__traceback__))
    while error.__cause__:
        error = error.__cause__
        if type(error).__name__ == "JaxStackTraceBeforeTransformation":
            return list(traceback.extract_tb(error.__traceback__))
    return stack


def _operations(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region.blocks:
            for child in block.operations:
                yield child.operation
                yield from _operations(child.operation)


def _convolution_facts(operation: Any) -> dict[str, Any]:
    kernel = operation.operands[1].type
    layout = re.findall(r"\[([^]]*)\]", str(operation.attributes["dimension_numbers"]))[1].split(", ")
    return {
        "dtype": str(kernel.element_type),
        "groups": math.prod(
            int(operation.attributes[f"{of}_group_count"].value) for of in ("feature", "batch")
        ),
        "window": math.prod(size for size, axis in zip(kernel.shape, layout) if axis.isdigit()),
    }
