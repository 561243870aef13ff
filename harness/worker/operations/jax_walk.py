"""Runs a computation again on its device, one step at a time, and hands each step to the checker."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from harness.comparison.dtypes import widen
from harness.worker.operations import jax_rules
from harness.worker.operations.checker import Checker
from harness.worker.operations.jax_calls import Calls
from harness.worker.operations.jax_code import step_in_words
from harness.worker.operations.jax_device import Mode
from harness.worker.operations.jax_fusion import MOST_STEPS, FusionSearch
from harness.worker.operations.jax_graph import Graph, JaxStep, Origin, Value, graph_of, jaxprs_in
from harness.worker.operations.jax_loops import replay
from harness.worker.operations.jax_numpy import UNCHANGING, in_numpy, rearranged

# Enough of a message to tell errors apart. Further on, it quotes the program, which differs for a step by itself.
_MESSAGE_START = 48


class Walker:
    def __init__(self, checker: Checker, calls: Calls, seconds: float) -> None:
        self._checker, self._calls, self._device = checker, calls, calls.device
        self._deadline = time.monotonic() + seconds
        self._search = FusionSearch(calls.device, checker.on_gpu, self._deadline)
        self._graphs: dict[Any, Graph] = {}
        self._visits: Counter[Graph] = Counter()

    def graph(self, jaxpr: Any) -> Graph:
        if jaxpr not in self._graphs:
            self._graphs[jaxpr] = graph_of(jaxpr)
        return self._graphs[jaxpr]

    @contextmanager
    def or_unchecked(self, name: str) -> Iterator[None]:
        """What goes wrong in the checking says nothing about the model."""
        try:
            yield
        except Exception:
            self._checker.skip(name)

    def examine(self, graph: Graph, arguments: Sequence[Any], results: Sequence[Any] | None, outer: Origin) -> None:
        """`results` are what the device made of the graph as one program."""
        if results is not None and len(graph.steps) == 1 and set(graph.steps[0].outputs) <= set(graph.outputs):
            (step,), values = graph.steps, {**graph.start(arguments), **dict(zip(graph.outputs, results))}
            self._look_at(step, [values[v] for v in step.inputs], [values[v] for v in step.outputs], outer)
            return
        self._visits[graph] += 1
        count = self._visits[graph]
        # The same sample as the checker takes of calls: the 1st, 2nd, 4th and so on.
        if count & (count - 1) and not self._checker.every:
            return
        if count == 1:
            self._prepare(graph)
        values = self._walk(graph, arguments, outer)
        if results is not None and all(value in values for value in graph.outputs) and self._seeks_fusions(graph):
            with self.or_unchecked("fusion"):
                self._check_fusion(graph, arguments, results, [values[value] for value in graph.outputs], outer)

    def blame(self, error: Exception, graph: Graph, arguments: Sequence[Any], outer: Origin) -> None:
        """Name the step that raises the same error by itself, if there is one."""
        found = (graph.steps[0], outer) if _is_one_primitive(graph) else None
        found = found or self._refused(error, graph, outer) or self._failing(error, graph, arguments, outer)
        if found:
            step, place = found[0], self._calls.place(found[0].origin.inside(found[1]))
            self._checker.raised(error, step.name, step_in_words(step), place)

    def _prepare(self, graph: Graph) -> None:
        for step in graph.steps:
            if not (rearranged(step) or step.equation.effects or self._is_late()):
                with suppress(Exception):  # it is raised again in its turn
                    self._device.prepare(step)
                    if self._checker.only in (None, step.name) and jax_rules.has_reference(step) and not in_numpy(step):
                        self._calls.cpu.prepare(step, Mode(float64=jax_rules.widens(step)))

    def _walk(self, graph: Graph, arguments: Sequence[Any], outer: Origin) -> dict[Value, Any]:
        values = graph.start(arguments)
        last_readers = {value: step for step in graph.steps for value in step.inputs}
        kept = set(graph.outputs)
        for step in graph.steps:
            if self._is_late() or not all(value in values for value in step.inputs):
                if not rearranged(step):
                    self._checker.skip(step.name)
                continue
            read = [values[value] for value in step.inputs]
            with self.or_unchecked(step.name):
                # An effect, such as a print or a write to a reference, must not happen twice.
                results = None if step.equation.effects else self._device.advance(step, read)
                values.update(zip(step.outputs, results or ()))
                if not rearranged(step):
                    self._look_at(step, read, results, outer)
            for value in step.inputs:
                if last_readers[value] is step and value not in kept:
                    values.pop(value, None)
        return values

    def _look_at(self, step: JaxStep, arguments: list[Any], results: list[Any] | None, outer: Origin) -> None:
        origin, size = step.origin.inside(outer), sum(math.prod(a.shape) for a in (*arguments, *(results or ())))
        if step.name in UNCHANGING or step.name in jax_rules.UNDEFINED:
            return
        if step.name in jax_rules.LOOPS_AND_BRANCHES:
            replay(step, arguments, lambda jaxpr, values: self._pass_through(jaxpr, values, origin))
        elif results is None or not jax_rules.has_reference(step):
            self._checker.skip(step.name)
        elif self._checker.wants(step.name, step.identity, size):
            self._check(step, arguments, results, origin)

    def _check(self, step: JaxStep, arguments: list[Any], results: list[Any], origin: Origin) -> None:
        checker = self._checker
        # What a decomposition makes of NaN is up to its library.
        if step.name in jax_rules.DECOMPOSITIONS and not np.isfinite(widen(np.asarray(arguments[0]))).all():
            checker.skip(step.name)
            return
        call = self._calls.of_step(step, origin, arguments, results)
        # The wider allowance only where it is needed, since it sets the resolution of a pass.
        gathered = jax_rules.gathered_rounding(step, call.inputs)
        for rounding in (gathered / 4, gathered / 2, gathered):
            if rounding > jax_rules.epsilon_of(step):
                if checker.agrees(call):
                    break
                call = replace(call, rounding=rounding)
        checker.check(call)

    def _pass_through(self, jaxpr: Any, arguments: Sequence[Any], origin: Origin) -> Sequence[Any]:
        graph = self.graph(jaxpr)
        if self._is_late() or any(step.equation.effects for step in graph.steps):
            values = self._walk(graph, arguments, origin)
            return [values[value] for value in graph.outputs]
        results = self._device.run_together(graph, arguments)
        self.examine(graph, arguments, results, origin)
        return results

    def _seeks_fusions(self, graph: Graph) -> bool:
        checker = self._checker
        is_defined = not any(step.name.startswith("empty") for step in graph.steps)
        return is_defined and not checker.findings and (checker.only or "fusion").startswith("fusion")

    def _check_fusion(
        self, graph: Graph, arguments: Sequence[Any], together: Sequence[Any], apart: list[Any], outer: Origin
    ) -> None:
        found = self._search.wrong_group(graph, arguments, together, apart)
        if found and len(found[0].steps) > MOST_STEPS:
            self._checker.skip("fusion")
        elif found and not self._checker.agrees(call := self._calls.of_group(found[0], outer, found[1])):
            self._checker.check(call)

    def _refused(self, error: Exception, graph: Graph, outer: Origin) -> tuple[JaxStep, Origin] | None:
        """A step that does not compile. It may be in a branch that is never taken."""
        for step in graph.steps:
            if step.name in jax_rules.LOOPS_AND_BRANCHES:
                for jaxpr in jaxprs_in(step):
                    if found := self._refused(error, self.graph(jaxpr), step.origin.inside(outer)):
                        return found
            elif not (rearranged(step) or self._is_late()):
                try:
                    self._device.prepare(step).result()
                except Exception as own:
                    if _is_same(own, error):
                        return step, outer
        return None

    def _failing(
        self, error: Exception, graph: Graph, arguments: Sequence[Any], outer: Origin
    ) -> tuple[JaxStep, Origin] | None:
        if not self._device.works():
            return None
        values = graph.start(arguments)
        for step in graph.steps:
            if step.equation.effects or self._is_late():
                return None
            try:
                values.update(zip(step.outputs, self._device.advance(step, [values[v] for v in step.inputs])))
            except Exception as own:
                return (step, outer) if _is_same(own, error) and step.name not in jax_rules.LOOPS_AND_BRANCHES else None
        return None

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline


def _is_one_primitive(graph: Graph) -> bool:
    return len(graph.steps) == 1 and graph.steps[0].name not in jax_rules.LOOPS_AND_BRANCHES


def _is_same(one: Exception, other: Exception) -> bool:
    starts = {re.sub(r"\d+", "", str(error))[:_MESSAGE_START] for error in (one, other)}
    return type(one) is type(other) and len(starts) == 1
