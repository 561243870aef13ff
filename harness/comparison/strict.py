"""The automatic rule with no allowance for TF32: rounding, then the referee, then sensitivity."""

from __future__ import annotations

import numpy as np

from harness.comparison.dtypes import EPSILON, widen
from harness.comparison.finding import Comparison, Finding, Ruling, finding_of, with_notes
from harness.comparison.keys import Key
from harness.comparison.pair import RMS, Pair
from harness.comparison.referee import Referee, can_referee, same_but_for_signs
from harness.comparison.screen import by_type, repeats
from harness.comparison.sensitivity import SEEDS, by_sensitivity
from harness.comparison.sides import Sides
from harness.comparison.spool import stretches
from harness.comparison.subject import FLOAT64, Variation
from harness.notes import Code

# A referee below this share of the CPU's result is either a true zero, or small by other random numbers.
_SMALL_SHARE = 0.25
# No draw of a real quantity is this small without being zero.
_NEVER_DRAWN_SHARE = 1e-6


def strictly(sides: Sides, findings: dict[Key, Finding], pairs: dict[Key, Pair]) -> Comparison:
    """Settles the `pairs` that `first_look` has left open among its `findings`."""
    refinable = any(pair.epsilon != EPSILON["float64"] for pair in pairs.values())
    exact = sides.on_reference(FLOAT64) if refinable else {}
    nudged = sides.on_reference(Variation(float64=True, units=1, floor=sides.floor)) if exact else {}
    referees = {
        key: Referee(pair, exact[key], nudged.get(key))
        for key, pair in pairs.items()
        if can_referee(pair, exact.get(key))
    }
    credible = {key: referee for key, referee in referees.items() if _is_credible(sides, key, referee)}
    rulings = {key: ruling for key, pair in pairs.items() if (ruling := _plain_ruling(pair, credible.get(key)))}
    unrepeatable: set[Key] = set()
    if doubtful := {key: pair for key, pair in pairs.items() if key not in rulings}:
        if again := sides.on_reference(Variation(repeat=1)):
            unrepeatable = {finding.key for finding in repeats(sides.expected, again, sides.floor).wrong}
            rulings.update(by_sensitivity(sides, doubtful, credible, unrepeatable))
        else:
            rulings.update({key: _last_word(pair, referees.get(key)) for key, pair in doubtful.items()})
    findings = {**findings, **{key: finding_of(key, pair, rulings[key], exact.get(key)) for key, pair in pairs.items()}}
    wrong = [key for key, finding in findings.items() if not finding.ok]
    if not wrong:
        return with_notes(findings.values())
    signs = any(key in pairs and _only_signs_differ(pairs[key]) for key in wrong)
    all_unrepeatable = unrepeatable.issuperset(wrong)
    cpu_is_wrong = all(key in referees and _sides_with_candidate(referees[key]) for key in wrong)
    notes = [Code.SIGNS.note()] if signs else []
    return Comparison(list(findings.values()), notes, all_unrepeatable or cpu_is_wrong, all_unrepeatable)


def _is_credible(sides: Sides, key: Key, referee: Referee) -> bool:
    """A referee's small value makes the CPU's mere noise, unless it is small by other random numbers."""
    pair, scale = referee.pair, referee.pair.scale[RMS]
    if referee.truth >= _SMALL_SHARE * scale or 0 < referee.truth < _NEVER_DRAWN_SHARE * scale:
        return referee.credible
    for seed in SEEDS:
        moved = sides.on_reference(Variation(units=pair.limits.reach, floor=sides.floor, seed=seed))
        if not moved:
            return referee.credible
        # Noise is never steady.
        referee.noise_only = pair.fits(moved.get(key)) and bool(
            pair.distance(moved[key], pair.reference)[RMS] > _SMALL_SHARE * scale
        )
        if referee.noise_only:
            break
    return referee.noise_only


def _plain_ruling(pair: Pair, referee: Referee | None) -> Ruling | None:
    """The ruling where one referee's word, or the rule for the type, is enough."""
    if not pair.inexact:
        return None
    if pair.misplaced:
        return Ruling(False, "exact")
    ruling = referee.ruling() if referee else by_type(pair)
    if not ruling.ok or ruling.allowance is None:
        return None
    if referee is None or referee.noise_only:
        return ruling
    # A wide allowance must not hide a fault, so it vouches only for a candidate that is near the truth.
    allowance = np.minimum(ruling.allowance, pair.limits.doubt * pair.rounding)
    return (
        Ruling(True, "referee", allowance)
        if pair.within(referee.gpu_error, allowance) and referee.cpu_is_near
        else None
    )


def _last_word(pair: Pair, referee: Referee | None) -> Ruling:
    """For a reference that cannot be run again, as recorded results cannot: the evidence in hand decides."""
    if not pair.inexact:
        return Ruling(False, "exact")
    if referee and referee.credible:
        return referee.ruling()
    if referee and referee.is_one_of_three_answers():
        return Ruling(True, "referee", np.maximum(pair.scale, pair.difference))
    return by_type(pair)


def _only_signs_differ(pair: Pair) -> bool:
    return pair.inexact and not pair.misplaced and same_but_for_signs(pair, pair.candidate)


def _sides_with_candidate(referee: Referee) -> bool:
    finite = all(np.isfinite(widen(part)).all() for (part,) in stretches(referee.pair.candidate))
    return finite and referee.sides_with_candidate()
