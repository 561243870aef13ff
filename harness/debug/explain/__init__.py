"""Finds a failure's cause by experiment."""

from collections.abc import Callable

from harness.case.case import Case
from harness.debug.explain.cause import refined_component
from harness.debug.explain.experiments import run_experiments
from harness.debug.explain.first_difference import first_difference
from harness.debug.explain.sanitizer import sanitize
from harness.debug.failing_case import as_it_failed
from harness.engine.engine import Engine
from harness.judge.result import Explanation, Result

__all__ = ["explain"]


def explain(engine: Engine, case: Case, result: Result, progress: Callable[[str], None] = lambda _: None) -> None:
    """Fill in `result.explanation`, and refine the failure's component. Signature and verdict stay."""
    failure = result.failure
    if failure is None:
        return
    case = as_it_failed(case, result).changed(expect=[])
    found = result.explanation = Explanation(experiments=run_experiments(engine, case, result, progress))
    if failure.names and case.spec.library in ("torch", "jax"):
        progress("following the model step by step")
        found.first_difference = first_difference(engine, case, result)
    if failure.mode == "device_fault":
        progress("looking for compute-sanitizer")
        found.sanitizer = sanitize(engine, case, result)
    failure.component = refined_component(case, failure, found)
