"""Compares results that are already in hand. `escalation` is the form that can ask for more runs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from harness.judge.allowance import Finding, Referee, by_dtype, can_referee, dtype_allowance, to_rounding
from harness.judge.diffs import (
    diff_of,
    identical,
    identical_diff,
    in_order,
    locate,
    misplaced,
    structural_diff,
)
from harness.judge.pair import Pair, size_of
from harness.judge.result import Diff
from harness.worker.numbers import Arrays, is_inexact, portable, widen
from harness.worker.trees import named_leaves


@dataclass(frozen=True)
class Comparison:
    diffs: list[Diff]
    notes: list[str] = field(default_factory=list)
    # The candidate agrees with the float64 referee, or the reference does not agree with itself.
    blames_reference: bool = False
    # Every result that differs also differs between two runs of the reference.
    unrepeatable: bool = False

    @property
    def ok(self) -> bool:
        """No result differs by more than it may."""
        return all(diff.ok for diff in self.diffs)

    @property
    def checked(self) -> bool:
        """Some result was really checked: it had numbers, and zeros would not have passed for it."""
        return any(diff.checked for diff in self.diffs)

    def __bool__(self) -> bool:
        return self.ok


def compare(reference: Any, candidate: Any, *, exact: Any = None, nudged: Any = None) -> Comparison:
    """Compare two arrays, or two like nests of tuples, lists and dicts of arrays.

    `exact` is the same work in float64, and `nudged` is that again with every input moved by up to one
    unit of the tested type's rounding. Without them, a stated rule per type applies.
    """
    truths, moved = _named(exact), _named(nudged)
    with np.errstate(all="ignore"):
        diffs, pairs = first_look(_named(reference), _named(candidate))
        for name, pair in pairs.items():
            diffs[name] = _weigh(name, pair, truths.get(name), moved.get(name))
    return Comparison(list(diffs.values()), allowance_notes(list(diffs.values())))


def first_look(reference: Arrays, candidate: Arrays, floor: float = 0.0) -> tuple[dict[str, Diff], dict[str, Pair]]:
    """A diff for every result, and the pairs that differ in value by more than rounding."""
    diffs, pairs = {}, {}
    for name in in_order([*reference, *candidate]):
        if diff := structural_diff(name, reference.get(name), candidate.get(name)):
            diffs[name] = diff
        elif identical(reference[name], candidate[name]):
            diffs[name] = identical_diff(name, reference[name])
        else:
            pair = Pair(reference[name], candidate[name], floor)
            finding = Finding(False, "exact") if misplaced(pair).any() else to_rounding(pair)
            # Rounding is measured by the large elements, and a small one may still have been dropped.
            if finding.ok and not ((pair.candidate == 0) & (pair.reference != 0)).any():
                diffs[name] = diff_of(name, pair, finding)
            else:
                diffs[name], pairs[name] = Diff(name=name, ok=False), pair
    return diffs, pairs


def within_tolerance(reference: Arrays, candidate: Arrays, rtol: float, atol: float) -> Comparison:
    """The case's own rule: |candidate - reference| <= atol + rtol * |reference| for every element."""
    diffs = []
    for name in in_order([*reference, *candidate]):
        diff = structural_diff(name, reference.get(name), candidate.get(name))
        if diff is None:
            pair = Pair(reference[name], candidate[name])
            ours, theirs = pair.values(pair.reference) * 1.0, pair.values(pair.candidate) * 1.0
            wrong, allowed = misplaced(pair), atol + rtol * np.abs(ours)
            # Whole numbers stay exact where the tolerance is too small to excuse a step of one.
            beyond = np.abs(ours - theirs) > allowed
            wrong[pair.finite] = beyond if is_inexact(pair.reference) else beyond | (wrong & (allowed < 1))
            diff = diff_of(name, pair, Finding(True, "tolerance"))
            diff.checked &= bool(ours.size and ((np.abs(ours) > allowed).any() or np.array_equal(ours, theirs)))
            if wrong.any():
                diff.ok, diff.checked = False, True
                locate(diff, pair, wrong, None)
        diffs.append(diff)
    return Comparison(diffs)


def repeats(first: Arrays, second: Arrays, floor: float = 0.0) -> Comparison:
    """Whether two runs on one target agree, but for the order of their sums."""
    diffs, pairs = first_look(first, second, floor)
    largest = LargestGradient(first)
    for name, pair in pairs.items():
        allowance = np.maximum(dtype_allowance(pair), pair.epsilon * largest.beside(name))
        ok = not misplaced(pair).any() and pair.within(pair.difference, allowance)
        diffs[name] = diff_of(name, pair, Finding(ok, "rounding", allowance))
    return Comparison(list(diffs.values()))


class LargestGradient:
    """The size of a run's largest gradient. Where a gradient's truth is zero, its noise follows that."""

    def __init__(self, results: Arrays) -> None:
        self._results = results

    def beside(self, name: str) -> float:
        """Zero for a result that is no gradient."""
        return self._size if name.startswith("grad") else 0.0

    @cached_property
    def _size(self) -> float:
        gradients = (array for name, array in self._results.items() if name.startswith("grad"))
        sizes = [size_of(np.abs(widen(array.reshape(-1))))[0] for array in gradients]
        return max(filter(np.isfinite, sizes), default=0.0)


def allowance_notes(diffs: list[Diff]) -> list[str]:
    """For a pass that needed a fall-back or says little: the error that it would have let through."""
    reasons = {
        "dtype": ("no_referee", "there is no float64 referee, so the rule for its type applied"),
        "sensitivity": ("sensitive", "slightly moved inputs change the CPU's own result as much"),
        "tf32": ("tf32_allowance", "TF32's rounding explains the difference, and it agrees with TF32 off"),
        "referee": ("ill_conditioned", "the CPU's own rounding error is large"),
    }
    notes = []
    for rule, (code, reason) in reasons.items():
        passed = [diff for diff in diffs if diff.ok and diff.checked and diff.rule == rule and diff.allowed]
        widest = max(passed, key=lambda diff: diff.allowed or 0, default=None)
        if widest and widest.allowed and (rule != "referee" or widest.allowed > _notable(widest)):
            share = f"{100 * widest.allowed:.2g}%" if widest.allowed < 0.1 else f"{widest.allowed:.0%}"
            notes.append(f"{code}: {reason}; an error of {share} in {widest.name} would have passed")
    if unchecked := [diff.name for diff in diffs if not diff.checked]:
        names = ", ".join(unchecked[:4]) + (f" and {len(unchecked) - 4} more" if len(unchecked) > 4 else "")
        notes.append(f"unchecked: {names}: empty, NaN, or so near rounding noise that an error of 100% would pass")
    return notes


def _notable(diff: Diff) -> float:
    return 0.05 if diff.dtype in ("float16", "bfloat16") else 1e-3


def _weigh(name: str, pair: Pair, exact: np.ndarray | None, nudged: np.ndarray | None) -> Diff:
    if misplaced(pair).any():
        return diff_of(name, pair, Finding(False, "exact"), exact)
    if exact is None or not can_referee(pair, exact):
        return diff_of(name, pair, by_dtype(pair))
    referee = Referee(pair, exact, nudged)
    if referee.credible:
        return diff_of(name, pair, referee.finding(), exact)
    finding = by_dtype(pair)
    if not finding.ok and referee.ambiguous():
        finding = Finding(True, "referee", np.maximum(pair.scale, pair.difference))
    return diff_of(name, pair, finding)


def _named(tree: Any) -> Arrays:
    if isinstance(tree, list | tuple) and tree and all(isinstance(item, int | float | complex) for item in tree):
        tree = np.asarray(tree) if isinstance(tree, list) else tree
    leaves = named_leaves("output", tree)
    arrays = {name: np.asarray(leaf) for name, leaf in leaves.items()}
    for name, array in arrays.items():
        if array.dtype.kind in "OUSMm":
            raise TypeError(f"{name} is a {type(leaves[name]).__name__}; compare() takes arrays of numbers")
    return {name: portable(array) for name, array in arrays.items()}
