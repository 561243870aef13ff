"""Holds a candidate against a reference. It asks them for as few further runs as decide the matter."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .choices import allowing_for_choices
from .draws import despite_other_draws
from .dtypes import is_inexact, widen
from .finding import Comparison, with_notes
from .keys import Key, Kind, Results, in_order
from .operation import check_operation
from .screen import first_look, is_zero, repeats, within_tolerance
from .sides import Judge, Sides
from .spool import stretches
from .strict import strictly
from .subject import PLAIN, Subject, Terms, Without
from .tf32 import TF32_EPSILON, allowing_for_tf32
from .updates import with_updates_checked


@np.errstate(all="ignore")
def check(reference: Subject, candidate: Subject, terms: Terms | None = None) -> Comparison:
    if terms and terms.one_operation:
        return check_operation(reference, candidate, terms)
    if terms and terms.ignored:
        reference, candidate = Without(reference, terms.ignored), Without(candidate, terms.ignored)
    sides = Sides.of(reference, candidate, terms or Terms())
    if not sides.terms.other_draws:
        return _judged(sides)
    # The numbers that were drawn may play no part in the results.
    found = _roughly(sides, TF32_EPSILON)
    found = _judged(sides) if found.ok else found
    return found if found.ok else despite_other_draws(sides, found, _judged)


@np.errstate(all="ignore")
def check_repeat(first: Subject, later: Subject, terms: Terms) -> Comparison:
    """For two runs on one target, neither of which is the truth."""
    sides = Sides.of(first, later, terms)
    # TF32 turns the reordering of a sum into a difference of its own size.
    return _with_shown(_roughly(sides, TF32_EPSILON if terms.tf32 == "allowed" else 0.0), sides.expected)


def _judged(sides: Sides) -> Comparison:
    comparison = _by_values(sides)
    if sides.terms.ambiguous and not comparison.ok:
        comparison = allowing_for_choices(sides, comparison, _by_values)
    return _with_shown(comparison, sides.expected)


def _by_values(sides: Sides) -> Comparison:
    return _roughly(sides, 0.0) if sides.terms.tolerance else _unless_named(sides, _automatically)


def _unless_named(sides: Sides, judge: Judge) -> Comparison:
    """Results that have a tolerance by name are held to that, and `judge` gets the others."""
    keys = in_order([*sides.expected, *sides.actual]) if sides.terms.named_tolerances else []
    named = {key: tolerance for key in keys if (tolerance := sides.terms.named_tolerance(key))}
    if not named:
        return judge(sides)
    rest = judge(sides.without(frozenset(named)))
    own = with_notes(
        finding
        for key, tolerance in named.items()
        for finding in within_tolerance(_only(key, sides.expected), _only(key, sides.actual), *tolerance).findings
    )
    findings = {finding.key: finding for finding in [*rest.findings, *own.findings]}
    # A result beyond its tolerance is the candidate's failure, whatever the others say of the reference.
    return replace(
        rest if own.ok else Comparison(), findings=[findings[key] for key in keys], notes=[*rest.notes, *own.notes]
    )


def _only(key: Key, results: Results) -> Results:
    return {key: results[key]} if key in results else {}


def _automatically(sides: Sides) -> Comparison:
    findings, pairs = first_look(sides.expected, sides.actual, sides.floor)
    if not pairs:
        comparison = with_notes(findings.values())
    elif (with_tf32 := allowing_for_tf32(sides, findings, pairs)) is not None:
        comparison = with_tf32
    else:
        comparison = strictly(sides, findings, pairs)
    return with_updates_checked(sides, comparison) if sides.terms.start and comparison.ok else comparison


def _roughly(sides: Sides, floor: float) -> Comparison:
    """With no further run: by the case's tolerance, or else by the results' types."""
    if sides.terms.tolerance:
        return _by_tolerance(sides, *sides.terms.tolerance)
    return _unless_named(sides, lambda rest: repeats(rest.expected, rest.actual, max(rest.floor, floor)))


def _by_tolerance(sides: Sides, rtol: float, atol: float) -> Comparison:
    """A tolerance is for what the model computes. It excuses no change to an input that the reference leaves alone."""
    findings = {finding.key: finding for finding in within_tolerance(sides.expected, sides.actual, rtol, atol).findings}
    plain = sides.reference.evaluate(PLAIN) or {}
    spared = {key: array for key, array in sides.expected.items() if key.is_input and key not in plain}
    changed = repeats(spared, {key: sides.actual[key] for key in spared}, sides.floor).wrong
    return with_notes({**findings, **{finding.key: finding for finding in changed}}.values())


def _with_shown(comparison: Comparison, expected: Results) -> Comparison:
    """Beside unchecked results, zeros show nothing, nor a count of steps, nor a bias's gradient behind a NaN."""
    if all(finding.checked for finding in comparison.findings):
        return comparison
    outputs = [array for key, array in expected.items() if key.kind is Kind.OUTPUT]
    all_nan = outputs and all(a.size and np.isnan(widen(part)).all() for a in outputs for (part,) in stretches(a))
    checked = [finding.key for finding in comparison.findings if finding.checked and finding.key in expected]
    telling = (expected[key] for key in checked if is_inexact(expected[key]) or key.kind is not Kind.STATE)
    return replace(comparison, shown=not all_nan and not all(map(is_zero, telling)))
