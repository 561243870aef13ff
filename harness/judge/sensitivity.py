"""The last resort for a result that one referee's run cannot vouch for.

A ReLU that falls on the other side of its kink, or a solver that takes one more step, moves a healthy
result far beyond rounding. Such a difference passes only if all three of these hold:

1. moving the inputs slightly changes the CPU's own result about as much;
2. the candidate in float64 agrees with the CPU in float64, which exposes a fault at every precision;
3. the difference does not come back alike on moved inputs, which exposes a fault of one precision.
"""

from dataclasses import dataclass, replace

import numpy as np

from harness.judge.allowance import Finding, Referee, dtype_allowance, tapered
from harness.judge.compare import LargestGradient, repeats
from harness.judge.diffs import identical
from harness.judge.pair import Gap, Pair, limits_for, size_of
from harness.judge.probe import Probe, Rerun
from harness.worker.numbers import EPSILON, Arrays, dtype_name, is_inexact

_SEEDS = (1, 2, 3)
# A referee that is further than this share from the CPU does not widen the allowance.
_TRUSTED_SHARE = 0.01
# Two float64 runs agree within this share: well below a 0.1% fault, and above a pinned float32 step.
_FLOAT64_SHARE = 1e-4
# Far enough to leave a kink behind, and near enough for a fault to look the same.
_FAR = 2.0**-12
_ALIKE_SHARE = 0.4


@dataclass
class Suspect:
    pair: Pair
    referee: Referee | None
    spread: Gap

    @property
    def allowance(self) -> Gap:
        return np.maximum(dtype_allowance(self.pair), tapered(self.pair, self.spread, 4, 1.5))

    @property
    def explained(self) -> bool:
        return self.pair.within(self.pair.difference, self.allowance)


class Inquiry:
    def __init__(self, reference: Arrays, rerun: Rerun, floor: float, tf32_off: bool, input_rounding: float) -> None:
        self.reference, self.rerun, self.floor, self.tf32_off = reference, rerun, floor, tf32_off
        self.input_rounding = input_rounding
        self.unrepeatable: set[str] = set()
        self._largest = LargestGradient(reference)

    def settle(self, pairs: dict[str, Pair], referees: dict[str, Referee]) -> dict[str, Finding]:
        suspects = {name: self._suspect(name, pair, referees.get(name)) for name, pair in pairs.items()}
        again = self.rerun(Probe("reference"))
        if again is not None:
            # Such a result would seem sensitive to anything.
            self.unrepeatable = {d.name for d in repeats(self.reference, again, self.floor).diffs if not d.ok}
        standing = {name: suspect for name, suspect in suspects.items() if name not in self.unrepeatable}
        self._measure_spread(standing)
        standing = {name: suspect for name, suspect in standing.items() if suspect.explained}
        for test in (self._differ_in_float64, self._come_back):
            for name in test(standing) if standing else ():
                del standing[name]
                suspects[name].spread = np.zeros_like(suspects[name].spread)
        return {name: Finding(name in standing, "sensitivity", s.allowance) for name, s in suspects.items()}

    def _suspect(self, name: str, pair: Pair, referee: Referee | None) -> Suspect:
        spread = np.zeros_like(pair.scale)
        if referee and referee.cpu_error[0, 0] <= max(_TRUSTED_SHARE, 16 * pair.epsilon) * pair.scale[0, 0]:
            spread = referee.cpu_error  # a long sum's error, which small moves of its terms leave as it is
        if referee and referee.truth < 1e-9 * (peers := self._largest.beside(name)):
            spread = np.maximum(spread, 16 * pair.epsilon * peers)  # zero in truth, and exactly so on the CPU
        return Suspect(pair, referee, spread)

    def _measure_spread(self, suspects: dict[str, Suspect]) -> None:
        """Opposite moves, so that one of each two crosses any kink that is within reach."""
        for seed in _SEEDS:
            for sign in (1, -1):
                open_ = {name: suspect for name, suspect in suspects.items() if not suspect.explained}
                if not open_:
                    return
                units = sign * limits_for(self._coarsest()).reach
                moved = self.rerun(Probe("reference", units=units, floor=self.floor, seed=seed)) or {}
                for name, suspect in open_.items():
                    if name in moved and moved[name].shape == suspect.pair.reference.shape:
                        effect = suspect.pair.gap(moved[name], suspect.pair.reference)
                        suspect.spread = np.maximum(suspect.spread, effect)

    def _differ_in_float64(self, suspects: dict[str, Suspect]) -> list[str]:
        exact = self.rerun(Probe("reference", float64=True))
        twin = exact and self.rerun(Probe("candidate", float64=True))
        if not exact or not twin:
            return []
        differing = {}
        for name, suspect in suspects.items():
            pair = suspect.pair
            if not all(_is_wide(run.get(name), pair) for run in (exact, twin)) or pair.epsilon == EPSILON["float64"]:
                continue
            allowance = _FLOAT64_SHARE * np.maximum(pair.scale, suspect.spread)
            if not pair.within(pair.gap(exact[name], twin[name]), allowance):
                differing[name] = suspect
        if differing and self._referee_is_rough(exact):
            return self._come_back(differing, float64=True)
        return list(differing)

    def _referee_is_rough(self, exact: Arrays) -> bool:
        """Whether it rounds coarsely inside, or is chaotic: three tiny equal steps then have unequal effects."""
        runs = [self.rerun(Probe("reference", float64=True, units=k / 64, seed=1)) for k in (1, 2, 3)]
        first, second, third = (run or {} for run in runs)
        largest = LargestGradient(exact)
        for name, array in exact.items():
            if is_inexact(array) and all(
                name in run and run[name].shape == array.shape for run in (first, second, third)
            ):
                pair = Pair(first[name], third[name])
                bend = pair.gap(first[name] + third[name], 2 * second[name])[0, 0]
                # Against the largest gradient too: one that is zero in truth is all rounding.
                if bend > max(0.1 * pair.difference[0, 0], 1e-11 * max(pair.scale[0, 0], largest.beside(name))):
                    return True
        return False

    def _come_back(self, suspects: dict[str, Suspect], float64: bool = False) -> list[str]:
        wanted = {name: suspect.pair for name, suspect in suspects.items() if float64 or _may_be_fault(suspect)}
        units = max(4.0, _FAR / self._coarsest())
        probe = Probe("reference", float64, units, self.floor)
        if float64:
            base = self._differences(replace(probe, units=0, floor=0), wanted)
        else:
            base = {name: _signed(pair, pair.reference, pair.candidate) for name, pair in wanted.items()}
        for seed in _SEEDS:
            now = self._differences(replace(probe, seed=seed), wanted) if wanted else {}
            wanted = {
                name: pair
                for name, pair in wanted.items()
                if name in now and _rms(now[name] - base[name]) < _ALIKE_SHARE * _rms(base[name])
            }
        return list(wanted)

    def _differences(self, probe: Probe, pairs: dict[str, Pair]) -> Arrays:
        ours = self.rerun(probe) or {}
        theirs = self.rerun(replace(probe, side="candidate", tf32_off=self.tf32_off and not probe.float64)) or {}
        return {
            name: _signed(pair, ours[name], theirs[name])
            for name, pair in pairs.items()
            if name in ours and name in theirs and ours[name].shape == theirs[name].shape == pair.reference.shape
            # Whole-number inputs do not move, and the same run gives the same rounding errors.
            if not (pair.inexact and identical(ours[name], pair.reference))
        }

    def _coarsest(self) -> float:
        """It sets how many units inputs are moved by. Inputs count too, since each moves in units of its own type."""
        own = [EPSILON[dtype_name(array)] for array in self.reference.values() if is_inexact(array)]
        return max(self.floor, self.input_rounding, *own or [EPSILON["float32"]])


def _may_be_fault(suspect: Suspect) -> bool:
    """A steady difference is no fault if it is tiny, or if the candidate is the one nearer the truth."""
    pair, referee = suspect.pair, suspect.referee
    if referee and (referee.noise_only or 2 * referee.gpu_error[0, 0] < referee.cpu_error[0, 0]):
        return False
    return not pair.within(pair.difference, pair.limits.doubt * pair.rounding)


def _is_wide(array: np.ndarray | None, pair: Pair) -> bool:
    if array is None or array.shape != pair.reference.shape:
        return False
    return not pair.inexact or EPSILON.get(dtype_name(array)) == EPSILON["float64"]


def _signed(pair: Pair, reference: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    if not pair.inexact:
        return pair.apart(reference, candidate)
    return np.asarray(np.nan_to_num(pair.values(candidate) - pair.values(reference), posinf=0, neginf=0))


def _rms(values: np.ndarray) -> float:
    return size_of(np.abs(values))[0]
