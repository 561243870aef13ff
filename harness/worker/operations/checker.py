"""Decides which calls to check, checks them, and keeps what was found."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from harness.comparison.check import check
from harness.comparison.dtypes import EPSILON, Arrays, is_inexact, widen
from harness.comparison.finding import Comparison
from harness.comparison.keys import Results
from harness.comparison.screen import repeats
from harness.comparison.subject import FLOAT64, PLAIN, Terms, Variation
from harness.comparison.tf32 import TF32_EPSILON
from harness.worker.operations.call import Call, CallSubject, Place
from harness.worker.operations.kernels import kernels_of

# A call's arrays are copied to the host, and several times widened to float64.
MOST_ELEMENTS = 1 << 26
_MOST_FINDINGS = 5
# The inputs of a small case stand in a report.
_MOST_CASE_BYTES = 32 << 20
# Further calls on the same inputs, to tell a race from a steady fault.
_REPEATS = 3
_SAMPLE = 1024
_SUMS = re.compile(r"sum|mean|(scatter|index).add|bincount|add\.at")
# The operators, in any of the libraries, that have more than one right answer.
_AMBIGUOUS = {
    "signs": re.compile(r"(^|[._])(svd|eigh?|qr|geqrf)$"),
    "pivots": re.compile(r"(^|[._])lu(_factor\w*)?$|ldl"),
    "ties": re.compile(r"(^|[._])((arg)?sort|top_?k|argpartition|kthvalue)$|^aten\.(median|mode)$"),
}


class Checker:
    def __init__(
        self, on_gpu: bool, refuses_tf32: bool, every: bool, only: str | None, seconds: float = math.inf
    ) -> None:
        """With `every`, no call is left to the sample. With `only`, no other operation is checked."""
        self.on_gpu, self.refuses_tf32, self.every, self.only = on_gpu, refuses_tf32, every, only
        self.phase = "forward"
        # Whether the model compiled any code that ran uncompiled under watch. The library's module sets it.
        self.compiled = False
        self.checked, self.resolution = 0, 0.0
        self.unchecked: dict[str, None] = {}
        self.ambiguous: set[str] = set()
        self.findings: list[dict[str, Any]] = []
        self.case_inputs: Arrays = {}
        self.errors: list[tuple[BaseException, dict[str, Any]]] = []
        self._seen: Counter[Hashable] = Counter()
        self._deadline = time.monotonic() + seconds

    def wants(self, operation: str, identity: Hashable, elements: int) -> bool:
        """`identity` tells distinct calls apart. The first of each is checked, and the 2nd, 4th, 8th and so on."""
        if self.only not in (None, operation) or any(found["operation"] == operation for found in self.findings):
            return False
        self._seen[operation, identity] += 1
        count = self._seen[operation, identity]
        if elements > MOST_ELEMENTS or time.monotonic() > self._deadline:
            if count == 1:
                self.skip(operation)
            return False
        return self.every or not count & (count - 1)

    def skip(self, operation: str) -> None:
        """For an operation that has no reference, such as a user's own kernel."""
        self.unchecked[operation] = None

    def raised(self, error: BaseException, operation: str, description: str, place: Place) -> None:
        """The operation raised. That counts only if the error also ends the attempt."""
        self.errors.append((error, {"operation": operation, "call": description, **place._asdict()}))

    def agrees(self, call: Call) -> bool:
        """Check it and record nothing, as a search for the smallest wrong group needs."""
        return self._compare(call)[0].ok

    def check(self, call: Call) -> bool:
        """False if it is wrong."""
        comparison, reference, candidate = self._compare(call)
        if not comparison.shown:
            self.skip(call.operation)
            return True
        self.checked += 1
        if comparison.ok and not call.clobbered:
            self.resolution = max([self.resolution, *(finding.allowed or 0.0 for finding in comparison.findings)])
            kinds = {kind for kind, pattern in _AMBIGUOUS.items() if pattern.search(call.operation)}
            self.ambiguous |= kinds - ({"ties"} if "ties" in kinds and not _has_ties(call.inputs[0]) else set())
            return True
        if len(self.findings) < _MOST_FINDINGS:
            self.findings.append(self._finding(call, comparison, reference, candidate))
        return False

    def _compare(self, call: Call) -> tuple[Comparison, CallSubject, CallSubject]:
        reference = CallSubject(call.on_cpu, call.inputs)
        candidate = CallSubject(call.on_device, call.inputs, call.results)
        summed = filter(is_inexact, call.inputs) if _SUMS.search(call.operation) else ()
        terms = Terms(
            accepted_rounding=call.rounding,
            tf32="allowed" if call.may_use_tf32 and self.on_gpu and not self.refuses_tf32 else "absent",
            start={f"x{index}": array for index, array in enumerate(call.inputs)},
            one_operation=True,
            equal_terms=max(map(_most_equal, summed), default=0),
            same_kernels=not self.on_gpu,
        )
        return check(reference, candidate, terms), reference, candidate

    def _finding(self, call: Call, comparison: Comparison, cpu: CallSubject, device: CallSubject) -> dict[str, Any]:
        wrong = comparison.wrong

        def differing(subject: CallSubject, variation: Variation) -> Results:
            """The others may be buffers that are partly unwritten."""
            results = subject.evaluate(variation) or {}
            return {finding.key: results[finding.key] for finding in wrong if finding.key in results}

        kernels = kernels_of(lambda: device.evaluate(Variation(repeat=1))) if self.on_gpu else []
        again = filter(None, (differing(device, Variation(repeat=1 + count)) for count in range(_REPEATS)))
        rounding = max(call.rounding, TF32_EPSILON * call.may_use_tf32)
        varies = not all(repeats(differing(device, PLAIN), results, rounding).ok for results in again)
        exact, twin = differing(cpu, FLOAT64), differing(device, FLOAT64)
        fits = sum(array.nbytes for array in call.inputs) <= _MOST_CASE_BYTES
        code, names = call.code() if fits else "", [f"{len(self.findings)}.x{i}" for i in range(len(call.inputs))]
        self.case_inputs.update(zip(names, call.inputs) if code else ())
        return {
            "operation": call.operation,
            "call": call.description,
            **call.place._asdict(),
            "phase": call.phase or self.phase,
            "kernels": kernels,
            "owner": call.owner,
            "symptom": "clobbered_input" if not wrong else "varies" if varies else comparison.symptom,
            # Then the two devices may merely mean other things by it.
            "at_every_precision": bool(wrong and exact and twin and not repeats(exact, twin, EPSILON["float32"]).ok),
            "diffs": [finding.as_diff() for finding in wrong],
            "code": code,
            "inputs": names,
            "is_portable": call.is_portable,
        }


def _most_equal(values: np.ndarray) -> int:
    """Roughly how often its commonest value but zero stands, from a sample."""
    step = values.size // _SAMPLE | 1
    sample = widen(values.ravel()[::step])
    return int(np.unique(sample[sample != 0], return_counts=True)[1].max(initial=1) - 1) * step


def _has_ties(values: np.ndarray) -> bool:
    return bool(np.unique(widen(values)).size < values.size)
