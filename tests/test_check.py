"""`check`, on a small NumPy network whose two sides sum in different orders. No process is started."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.comparison.check import check
from harness.comparison.dtypes import EPSILON, narrow
from harness.comparison.keys import Key, Kind
from harness.comparison.subject import PLAIN, Recorded, Terms
from harness.comparison.tf32 import is_lone_excuse
from harness.worker.numbers import nudged

OUTPUT, GRADIENT = Key(Kind.OUTPUT, "output"), Key(Kind.GRADIENT, "w")


def to_tf32(array):
    return ((array.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


class Network:
    def __init__(self, seed=0, kink=False, tf32=False, fault=lambda grad, variation: grad):
        rng = np.random.default_rng(seed)
        self.values = [rng.normal(size=shape).astype("f4") for shape in ((32, 16), (16, 24), (32, 24))]
        self.kink, self.tf32, self.fault = kink, tf32, fault
        self.variations = []
        # A bias that puts one unit a rounding error away from its kink.
        self.bias = np.zeros((32, 24), "f4")
        if kink:
            self.bias[0, 0] = -(self.values[0].astype("f8") @ self.values[1])[0, 0]

    def evaluate(self, variation, gpu):
        self.variations.append(variation)
        size = variation.units * max(EPSILON["float32"], variation.floor)
        dtype = "float64" if variation.float64 else "float32"
        x, w, seed = (nudged(a, size, variation.seed, dtype) for a in self.values)
        if gpu and self.tf32 and not variation.float64 and not variation.tf32_off:
            x, w = to_tf32(x), to_tf32(w)
        z = (x[:, ::-1] @ w[::-1] if gpu else x @ w) + self.bias
        if self.kink and not variation.float64 and not variation.units:
            z[0, 0] = 1e-7 if gpu else -1e-7
        grad = x.T @ (seed * (z > 0) if self.kink else seed / np.cosh(z / 4) ** 2)
        return {OUTPUT: np.maximum(z, 0), GRADIENT: self.fault(grad, variation) if gpu else grad}

    def judged(self, tf32="absent"):
        sides = (
            SimpleNamespace(evaluate=lambda variation, gpu=gpu: self.evaluate(variation, gpu)) for gpu in (False, True)
        )
        return check(*sides, Terms(tf32=tf32))


def scaled(factor, when=lambda variation: True):
    return lambda grad, variation: grad * grad.dtype.type(factor) if when(variation) else grad


def wrong(comparison):
    return [str(finding.key) for finding in comparison.wrong]


def test_agreement_to_rounding_asks_for_no_further_run():
    network = Network()
    assert network.judged("allowed").notes == []
    assert len(network.variations) == 2


@pytest.mark.parametrize("seed", range(10))
def test_a_unit_across_its_kink_passes_with_the_error_that_would_have(seed):
    comparison = Network(seed, kink=True).judged()
    assert comparison.ok
    assert comparison.findings[1].error > 1e-4
    assert all("% in grad.w would have passed" in note for note in comparison.notes)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "fault", [scaled(1.2, lambda variation: not variation.float64), scaled(1.001)], ids=["20%", "0.1%"]
)
@pytest.mark.parametrize("tf32", [False, True])
def test_neither_a_kink_nor_tf32_hides_a_fault(seed, fault, tf32):
    assert wrong(Network(seed, kink=True, tf32=tf32, fault=fault).judged("allowed")) == ["grad.w"]


@pytest.mark.parametrize("seed", range(10))
def test_tf32_passes_with_its_note_unless_float32_is_asked_for(seed):
    allowed, refused = (Network(seed, tf32=True).judged(word) for word in ("allowed", "refused"))
    assert (allowed.ok, allowed.notes[0]) == (True, "tf32")
    assert (wrong(refused), refused.notes[0].partition(":")[0]) == (["output", "grad.w"], "tf32_refused")


def test_tf32_does_not_excuse_a_fault_of_its_own_kernels():
    fault = scaled(1.05, lambda variation: not variation.tf32_off and not variation.float64)
    assert wrong(Network(tf32=True, fault=fault).judged("allowed")) == ["grad.w"]


def test_tf32_does_not_excuse_a_small_fault_of_one_run_alone():
    once = Network(fault=scaled(1.002, lambda variation: not variation.tf32_off)).judged("allowed")
    assert is_lone_excuse(once, Network().judged("allowed"))
    steady = Network(tf32=True).judged("allowed")
    assert not is_lone_excuse(steady, steady)


def test_a_right_16_bit_candidate_passes_beside_a_cpu_that_adds_up_in_16_bits():
    exact = np.linspace(1, 2, 64)
    sloppy, right = ({OUTPUT: narrow(exact * factor, "bfloat16")} for factor in (0.86, 1))
    reference = SimpleNamespace(evaluate=lambda variation: {OUTPUT: exact} if variation.float64 else sloppy)
    assert check(reference, recorded(right)).ok


def recorded(results):
    return Recorded({PLAIN: results})


def test_only_a_gradient_may_be_missing_for_zero():
    zeros, same = np.zeros(3, "f4"), {OUTPUT: np.ones(3, "f4")}
    assert check(recorded({**same, GRADIENT: zeros}), recorded(same)).ok
    assert wrong(check(recorded({**same, Key(Kind.OUTPUT, "grade"): zeros}), recorded(same))) == ["grade"]


def test_state_that_only_one_side_changed_is_held_against_its_first_value():
    start, same = {"module.mean": np.ones(3, "f4")}, {OUTPUT: np.ones(3, "f4")}
    for factor, names in ((1 + 1e-7, []), (1.1, ["state.mean"])):
        changed = {**same, Key(Kind.STATE, "module.mean"): start["module.mean"] * np.float32(factor)}
        assert wrong(check(recorded(same), recorded(changed), Terms(start=start))) == names


@pytest.mark.parametrize(
    ("tolerance", "ok", "shown"), [((0.02, 0), True, True), ((0.005, 0), False, True), ((0, 9), True, False)]
)
def test_a_tolerance_replaces_the_rule(tolerance, ok, shown):
    values = np.linspace(1, 2, 9)
    comparison = check(recorded({OUTPUT: values}), recorded({OUTPUT: values * 1.01}), Terms(tolerance=tolerance))
    assert (comparison.ok, comparison.shown) == (ok, shown)


def test_every_nan_stays_one_in_bfloat16():
    nans = np.array([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001, 0xFFC00000], np.uint32).view(np.float32)
    assert np.isnan(narrow(nans, "bfloat16").astype(np.float32)).all()


@pytest.mark.parametrize(
    ("source", "name"),
    [("module", "state"), ("module.mean", "state.mean"), ("x", "state.x"), ("modules", "state.modules")],
)
def test_the_name_of_a_changed_weight_or_input(source, name):
    assert str(Key(Kind.STATE, source)) == name


def test_no_tolerance_is_offered_for_bools():
    sides = (Recorded({PLAIN: {OUTPUT: np.array([True, last])}}) for last in (True, False))
    (wrong,) = check(*sides).wrong
    assert (wrong.figures["differing"], "atol" in wrong.figures) == (1, False)
