"""How far a candidate may be from the reference, on one referee's word or without one."""

from dataclasses import dataclass

import numpy as np

from harness.judge.pair import Gap, Pair, size_of
from harness.worker.numbers import EPSILON, dtype_name

# Fewer elements than this give a poor estimate of the noise.
_FEW = 16
# A referee further from the CPU than this share, which nudging does not explain, computed something else.
_OTHER_FUNCTION_SHARE = 0.1
_EXPLAINED_MULTIPLE = 64
# The truth is zero, and the result mere rounding noise, where the referee is this much smaller.
_NOISE_ONLY_SHARE = 1e-3
_NOISE_ONLY_MULTIPLE = 16


@dataclass(frozen=True)
class Finding:
    ok: bool
    rule: str
    # None where no allowance was used.
    allowance: Gap | None = None


def tapered(pair: Pair, noise: Gap, generous: float, strict: float, share: float = 0.1) -> Gap:
    """A generous multiple of the noise up to a share of the result, and only a strict one beyond it."""
    return np.maximum(strict * noise, np.minimum(generous * noise, share * pair.scale))


def to_rounding(pair: Pair) -> Finding:
    allowance = pair.limits.rounding * pair.rounding
    return Finding(pair.within(pair.difference, allowance), "rounding", allowance)


def by_dtype(pair: Pair) -> Finding:
    return Finding(pair.within(pair.difference, dtype_allowance(pair)), "dtype", dtype_allowance(pair))


def dtype_allowance(pair: Pair) -> Gap:
    return pair.limits.fallback * pair.rounding


def can_referee(pair: Pair, exact: np.ndarray) -> bool:
    """Whether this is a finer form of the same result, finite where the result is."""
    return (
        exact.shape == pair.reference.shape
        and EPSILON.get(dtype_name(exact), 1.0) < min(pair.epsilon, EPSILON["float32"])
        and bool(np.isfinite(pair.values(exact)).all())
    )


class Referee:
    """What the float64 run, and the same run on nudged inputs, say about one result."""

    def __init__(self, pair: Pair, exact: np.ndarray, nudged: np.ndarray | None) -> None:
        self.pair, self.exact = pair, exact
        self.nudged = nudged if nudged is not None and nudged.shape == exact.shape else exact
        self.cpu_error = pair.gap(pair.reference, exact)
        self.gpu_error = pair.gap(pair.candidate, exact)
        self.sensitivity = np.maximum(pair.gap(self.nudged, exact) / 4, pair.rounding / 2)
        self.truth = size_of(np.abs(pair.values(exact)))[0]
        self.noise_only = bool(self.truth < _NOISE_ONLY_SHARE * pair.scale[0, 0])

    @property
    def credible(self) -> bool:
        """False for one that drew other random numbers, or chose other signs."""
        limit = max(_OTHER_FUNCTION_SHARE * self.pair.scale[0, 0], _EXPLAINED_MULTIPLE * self.sensitivity[0, 0])
        return self.noise_only or bool(self.cpu_error[0, 0] <= limit)

    def finding(self) -> Finding:
        pair, multiple = self.pair, self.pair.limits.multiple
        if self.noise_only:
            allowance = max(multiple, _NOISE_ONLY_MULTIPLE) * np.maximum(self.cpu_error, self.sensitivity)
        else:
            # Tapered, because one unit on the other side of a kink makes either noise far too wide.
            noise = np.maximum(self.cpu_error, self.sensitivity)
            allowance = tapered(pair, noise, multiple, 4, share=0.5 if pair.finite.sum() < _FEW else 0.1)
        ok = pair.within(self.gpu_error, allowance) and (self.noise_only or not self.dropped().any())
        return Finding(ok, "referee", allowance)

    def dropped(self) -> np.ndarray:
        """Elements that the candidate left at zero, and that stand well clear of the noise at their size."""
        pair = self.pair
        truth = np.abs(pair.values(self.exact))
        # Kernels work in float32 at best, and its rounding or an underflow may swallow anything smaller.
        least = 32 * max(EPSILON["float32"] * pair.scale[0, 0], pair.tiny)
        found: np.ndarray = (pair.values(pair.candidate) == 0) & (truth > least)
        if found.any():
            noise = np.maximum(pair.apart(pair.reference, self.exact), pair.apart(self.nudged, self.exact))
            order = np.argsort(truth)
            noise_so_far = np.maximum.accumulate(noise[order])
            peers = np.maximum(np.searchsorted(truth[order], 2 * truth[found], "right"), min(_FEW, truth.size))
            found[found] = truth[found] > 8 * noise_so_far[peers - 1]
        return found

    def ambiguous(self) -> bool:
        """Whether the CPU, a referee that is far from it, and the candidate look like three valid answers.

        Singular vectors' signs do, and so does what is left after a cancellation. Zeros, a scaled copy
        and a slightly spoilt copy of the reference do not.
        """
        pair = self.pair
        reference, candidate = pair.values(pair.reference), pair.values(pair.candidate)
        if same_but_for_signs(pair, self.exact):
            return same_but_for_signs(pair, pair.candidate)
        size, scale = size_of(np.abs(candidate))[0], pair.scale[0, 0]
        along = abs(np.vdot(reference / scale, candidate / size)) / reference.size if size and scale else 0.0
        if not size or (reference.size > 3 and along > 0.995):
            return False
        if reference.size < _FEW or self.truth < scale / 4:
            return pair.within(self.gpu_error, _NOISE_ONLY_MULTIPLE * self.cpu_error)
        # Dropout with other numbers shows in where the zeros are.
        if any(np.mean((other == 0) != (reference == 0)) > 0.02 for other in (candidate, pair.values(self.exact))):
            return False
        changed = np.mean(pair.apart(pair.reference, pair.candidate) > dtype_allowance(pair)[0, 0])
        return bool(scale / 2 <= size <= 2 * scale and changed > 0.1)


def same_but_for_signs(pair: Pair, other: np.ndarray) -> bool:
    return pair.within(pair.gap(np.abs(pair.reference), np.abs(other)), dtype_allowance(pair))
