"""Whether TF32's rounding explains the gap between a run with the library's defaults and one without TF32."""

import numpy as np

from harness.judge.allowance import Finding, by_dtype, tapered
from harness.judge.compare import Comparison, LargestGradient, first_look
from harness.judge.diffs import diff_of, misplaced
from harness.judge.pair import Gap, Pair
from harness.judge.probe import Probe, Rerun
from harness.judge.result import Diff
from harness.worker.numbers import Arrays

TF32_EPSILON = 2.0**-10
# TF32's error is usually half of a nudge's effect. BatchNorm on two samples and top-k routing reach 9 and 18.
_GENEROUS, _STRICT = 16, 4
_NUDGES = [(seed, sign) for seed in (1, 2, 3, 4) for sign in (1, -1)]
# TF32 rounds alike on every run, so a run that is this much further off than another has a fault.
_UNEVEN = 16


def moved_by_tf32(without: Arrays, default: Arrays) -> dict[str, Pair]:
    """The results that turning TF32 off changes by more than a reordered sum would."""
    pairs = first_look(without, default)[1]
    return {name: pair for name, pair in pairs.items() if misplaced(pair).any() or not by_dtype(pair).ok}


def excuse(reference: Arrays, default: Arrays, without: Arrays, strict: Comparison, rerun: Rerun) -> list[Diff]:
    """The diffs of the default run, given `strict`: the run without TF32, which has passed."""
    diffs, pairs = first_look(reference, default)
    earlier = {diff.name: diff for diff in strict.diffs}
    noise: dict[str, Gap] = {}
    largest = LargestGradient(reference)
    for name, pair in pairs.items():
        # Where the truth is zero, TF32 leaves noise that no move of the inputs would show.
        peers = 0.0 if earlier[name].checked else largest.beside(name)
        noise[name] = TF32_EPSILON / 4 * np.maximum(pair.scale, peers) * pair.inexact

    def finding(name: str) -> Finding:
        pair, allowance = pairs[name], tapered(pairs[name], noise[name], _GENEROUS, _STRICT)
        allowance = np.maximum(allowance, 2 * pair.gap(without.get(name, pair.reference), pair.reference))
        finite = not pair.inexact or not misplaced(pair).any()
        # The run without TF32 has checked the small elements, so the whole array's figures are enough.
        return Finding(
            finite and pair.within(pair.gap(pair.reference, pair.candidate)[:1], allowance[:1]),
            "tf32",
            allowance,
        )

    open_ = list(pairs)
    for seed, sign in _NUDGES:
        if not (open_ := [name for name in open_ if not finding(name).ok]):
            break
        nudged = rerun(Probe("reference", units=sign, floor=TF32_EPSILON, seed=seed)) or {}
        for name in open_:
            if name in nudged and nudged[name].shape == reference[name].shape:
                noise[name] = np.maximum(noise[name], pairs[name].gap(nudged[name], reference[name]))
    for name, pair in pairs.items():
        diffs[name] = diff_of(name, pair, finding(name))
        diffs[name].checked = earlier[name].checked or not diffs[name].ok
    return list(diffs.values())


def is_lone_excuse(run: Comparison, other: Comparison) -> bool:
    """Whether `run` leans on TF32 for an error that `other`, with TF32 on too, does not have."""
    errors = {diff.name: diff.error for diff in other.diffs if diff.error is not None}
    return any(
        diff.rule == "tf32" and diff.checked and (diff.error or 0) > _UNEVEN * errors[diff.name] + 1e-4
        for diff in run.diffs
        if diff.name in errors
    )
