"""Decides which calls to check, checks them, and keeps what was found."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ...comparison.check import check
from ...comparison.dtypes import EPSILON, Arrays, dtype_name, is_inexact, widen
from ...comparison.finding import Comparison
from ...comparison.keys import Results
from ...comparison.screen import repeats
from ...comparison.subject import FLOAT64, PLAIN, Recorded, Terms, Variation
from ...comparison.tf32 import TF32_EPSILON
from .call import Call, CallSubject, Place
from .kernels import kernels_of

# A call's arrays are copied to the host, and several times widened to float64.
MOST_ELEMENTS = 1 << 26
# The inputs of a small case stand in a report.
_MOST_CASE_BYTES = 32 << 20
# Further calls on the same inputs, to tell a race from a steady fault.
_REPEATS = 3
_SAMPLE = 1024
_SUMS = re.compile(r"sum|mean|(scatter|index).add|bincount|add\.(at|reduce|accumulate)")
_PRODUCTS = re.compile(r"conv(ol|_|\d)|correlate|(mm|mv)_?$|matmul|dot(_general)?$|inner$|einsum")
# The operators, in any of the libraries, that have more than one right answer.
_AMBIGUOUS = {
    "signs": re.compile(r"(^|[._])(svd|eigh?|qr|geqrf)$"),
    "pivots": re.compile(r"(^|[._])lu(_factor\w*)?$|ldl"),
    "ties": re.compile(r"(^|[._])((arg)?sort|top_?k|argpartition|kthvalue)$|^aten\.(median|mode)$"),
}


class Checker:
    most_elements, most_findings = MOST_ELEMENTS, 5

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
        self._wrong: set[str] = set()
        self.errors: list[tuple[BaseException, dict[str, Any]]] = []
        # By hash, so that it keeps nothing of the program alive.
        self._seen: Counter[int] = Counter()
        self._deadline = time.monotonic() + seconds

    def wants(self, operation: str, identity: Hashable, elements: int) -> bool:
        """`identity` tells distinct calls apart."""
        if self.only not in (None, operation) or operation in self._wrong:
            return False
        if elements > self.most_elements or (self._deadline < math.inf and time.monotonic() > self._deadline):
            if hash((operation, identity)) not in self._seen:
                self.skip(operation)
            return False
        return self.is_due((operation, identity))

    def is_due(self, identity: Hashable) -> bool:
        """Counts a sighting. The first is due, and the 2nd, 4th, 8th and so on."""
        key = hash(identity)
        count = self._seen[key] = self._seen[key] + 1
        return self.every or not count & (count - 1)

    def checking(self, operation: str) -> AbstractContextManager[Any]:
        """Held during all the work of a check: the copies, the further calls and the comparison."""
        return nullcontext()

    def calling(self, operation: str = "", description: str = "", place: Place | None = None) -> None:
        """Told before a call, and with no arguments after it, so that a crash can be put down to that call."""

    def skip(self, operation: str) -> None:
        """For an operation that has no reference, such as a user's own kernel."""
        self.unchecked[operation] = None

    def raised(
        self, error: BaseException, operation: str, description: str, place: Place, call: Call | None = None
    ) -> None:
        """The operation raised. That counts only if the error also ends the attempt. `call` has no results."""
        self.errors.append((error, {"operation": operation, "call": description, **place._asdict()}))

    def agrees(self, call: Call) -> bool:
        """Check it and record nothing, as a search for the smallest wrong group needs."""
        return self._compare(call)[0].ok

    def check(self, call: Call) -> bool | None:
        """False if it is wrong, and None if it has no reference."""
        comparison, reference, candidate = self._compare(call)
        if not comparison.shown or (not comparison.ok and call.is_in_doubt and call.is_in_doubt(comparison)):
            self.skip(call.operation)
            return None
        if comparison.ok and not call.clobbered:
            counted = (finding for finding in comparison.findings if finding.checked or not call.is_region)
            self._count(max((finding.allowed or 0.0 for finding in counted), default=0.0))
            kinds = {kind for kind, pattern in _AMBIGUOUS.items() if pattern.search(call.operation)}
            self.ambiguous |= kinds - ({"ties"} if "ties" in kinds and not _has_ties(call.inputs[0]) else set())
            return True
        self._count(0.0)
        if len(self._wrong) < self.most_findings and (call.is_region or call.operation not in self._wrong):
            self._keep(self._finding(call, comparison, reference, candidate), call)
        self._wrong.add(call.operation)
        return False

    def _count(self, resolution: float) -> None:
        self.checked, self.resolution = self.checked + 1, max(self.resolution, resolution)

    def _keep(self, finding: dict[str, Any], call: Call) -> None:
        inputs = {f"{len(self.findings)}.{name}": array for name, array in inputs_to_keep(call).items()}
        self.case_inputs.update(inputs)
        self.findings.append({**finding, "inputs": list(inputs)})

    def _compare(self, call: Call) -> tuple[Comparison, CallSubject, CallSubject]:
        reference = CallSubject(call.on_cpu, call.inputs, None, call.keys)
        candidate = CallSubject(call.on_device, call.inputs, call.results, call.keys)
        return check(reference, candidate, self._terms(call)), reference, candidate

    def _terms(self, call: Call) -> Terms:
        summed = filter(is_inexact, call.inputs) if _SUMS.search(call.operation) else ()
        return Terms(
            accepted_rounding=call.rounding,
            tf32="allowed" if call.may_use_tf32 and self.on_gpu and not self.refuses_tf32 else "absent",
            start={f"x{index}": array for index, array in enumerate(call.inputs)},
            one_operation=not call.is_region,
            equal_terms=max(map(_most_equal, summed), default=0),
            is_product=bool(_PRODUCTS.search(call.operation)),
            same_kernels=not self.on_gpu,
        )

    def _finding(self, call: Call, comparison: Comparison, cpu: CallSubject, device: CallSubject) -> dict[str, Any]:
        wrong = comparison.wrong

        def differing(subject: CallSubject, variation: Variation) -> Results:
            """The others may be buffers that are partly unwritten."""
            results = subject.evaluate(variation) or {}
            return {finding.key: results[finding.key] for finding in wrong if finding.key in results}

        def is_wrong(results: Results) -> bool:
            return not check(
                cpu, Recorded({PLAIN: results}), replace(self._terms(call), tf32="absent", accepted_rounding=rounding)
            ).ok

        kernels = kernels_of(lambda: device.evaluate(Variation(repeat=1))) if self.on_gpu else []
        others = [Variation(repeat=1 + count) for count in range(_REPEATS)]
        again = filter(None, (differing(device, variation) for variation in others))
        rounding = max(call.rounding, TF32_EPSILON * call.may_use_tf32)
        varies = not all(repeats(differing(device, PLAIN), results, rounding).ok for results in again)
        exact, twin = differing(cpu, FLOAT64), differing(device, FLOAT64)
        of_gradients = call.is_region and wrong and all(finding.key.is_gradient for finding in wrong)
        return {
            **described(call),
            "phase": call.phase or ("gradient" if of_gradients else self.phase),
            "kernels": kernels,
            "owner": call.owner,
            "symptom": "clobbered_input" if not wrong else "varies" if varies else comparison.symptom,
            # Then the two devices may merely mean other things by it.
            "at_every_precision": bool(wrong and exact and twin and not repeats(exact, twin, EPSILON["float32"]).ok),
            "diffs": [finding.as_diff() for finding in wrong],
            "is_region": call.is_region,
            # Whether each call on these inputs was wrong, beginning with the program's own.
            "repeats": [True, *(not varies or is_wrong(again) for again in map(device.evaluate, others) if again)],
        }


def described(call: Call) -> dict[str, Any]:
    """Where it is, and what its case needs."""
    shapes = call.whole_shapes or [array.shape for array in call.inputs]
    return {
        "operation": call.operation,
        "call": call.description,
        **call.place._asdict(),
        "code": call.code(),
        "case_keys": {**({} if call.is_portable else {"reference": False}), **call.case_keys},
        "seeded": {
            f"x{i}": {"shape": list(shape), **_drawn_like(array)}
            for i, (array, shape) in enumerate(zip(call.inputs, shapes))
        },
    }


def inputs_to_keep(call: Call) -> Arrays:
    fits = not call.whole_shapes and sum(array.nbytes for array in call.inputs) <= _MOST_CASE_BYTES
    return {f"x{index}": array for index, array in enumerate(call.inputs)} if fits else {}


def _drawn_like(array: np.ndarray) -> dict[str, Any]:
    """The keys of an input that is spread as this one is, and tells next to nothing of its values."""
    wide = widen(array)
    values = wide.real[np.isfinite(wide)]
    if not values.size or array.dtype.kind == "b":
        return {"dtype": dtype_name(array)}
    if not is_inexact(array):  # an index must stay in its range
        return {"dtype": dtype_name(array), "init": {"uniform": [int(array.min()), int(array.max()) + 1]}}
    kind, numbers = (
        ("uniform", [values.min(), values.max()])
        if 0 <= values.min() < values.max()
        else ("normal", [values.mean(), values.std()])
    )
    rough = [float(f"{number:.2g}") for number in numbers]
    is_sound = np.isfinite(rough).all() and (kind == "normal" or rough[0] < rough[1])
    return {"dtype": dtype_name(array), **({"init": {kind: rough}} if is_sound else {})}


def _most_equal(values: np.ndarray) -> int:
    """Roughly how often its commonest value but zero stands, from a sample."""
    step = values.size // _SAMPLE | 1
    sample = widen(values.ravel()[::step])
    return int(np.unique(sample[sample != 0], return_counts=True)[1].max(initial=1) - 1) * step


def _has_ties(values: np.ndarray) -> bool:
    return bool(np.unique(widen(values)).size < values.size)
