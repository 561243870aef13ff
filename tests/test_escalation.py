"""The escalating comparison, on a small NumPy network whose two sides sum in different orders."""

import numpy as np
import pytest

from harness.judge.escalation import Escalation
from harness.judge.probe import Probe
from harness.judge.tf32 import is_lone_excuse
from harness.worker.numbers import EPSILON, nudged


def to_tf32(array):
    return ((array.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


class Network:
    def __init__(self, seed=0, kink=False, tf32=False, fault=lambda grad, probe: grad):
        rng = np.random.default_rng(seed)
        self.values = [rng.normal(size=shape).astype("f4") for shape in ((32, 16), (16, 24), (32, 24))]
        self.kink, self.tf32, self.fault = kink, tf32, fault
        self.probes = []
        # A bias that puts one unit a rounding error away from its kink.
        self.bias = np.zeros((32, 24), "f4")
        if kink:
            self.bias[0, 0] = -(self.values[0].astype("f8") @ self.values[1])[0, 0]

    def __call__(self, probe):
        self.probes.append(probe)
        size, gpu = probe.units * max(EPSILON["float32"], probe.floor), probe.side == "candidate"
        dtype = "f8" if probe.float64 else "f4"
        x, w, seed = (nudged(a.astype("f8"), size, probe.seed, "float32").astype(dtype) for a in self.values)
        if gpu and self.tf32 and not probe.float64 and not probe.tf32_off:
            x, w = to_tf32(x), to_tf32(w)
        z = (x[:, ::-1] @ w[::-1] if gpu else x @ w) + self.bias
        if self.kink and not probe.float64 and not probe.units:
            z[0, 0] = 1e-7 if gpu else -1e-7
        grad = x.T @ (seed * (z > 0) if self.kink else seed / np.cosh(z / 4) ** 2)
        return {"output": np.maximum(z, 0), "grad.w": self.fault(grad, probe) if gpu else grad}

    def judged(self, tf32="absent"):
        return Escalation(self(Probe("reference")), self, tf32=tf32).compare(self(Probe("candidate")))


def scaled(factor, when=lambda probe: True):
    return lambda grad, probe: grad * grad.dtype.type(factor) if when(probe) else grad


def wrong(comparison):
    return [diff.name for diff in comparison.diffs if not diff.ok]


def test_agreement_to_rounding_asks_for_no_further_run():
    network = Network()
    assert network.judged("allowed").notes == []
    assert len(network.probes) == 2


@pytest.mark.parametrize("seed", range(10))
def test_a_unit_across_its_kink_passes_with_the_error_that_would_have(seed):
    comparison = Network(seed, kink=True).judged()
    assert comparison.ok
    assert comparison.diffs[1].error > 1e-4
    assert all("% in grad.w would have passed" in note for note in comparison.notes)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("fault", [scaled(1.2, lambda probe: not probe.float64), scaled(1.001)], ids=["20%", "0.1%"])
@pytest.mark.parametrize("tf32", [False, True])
def test_neither_a_kink_nor_tf32_hides_a_fault(seed, fault, tf32):
    assert wrong(Network(seed, kink=True, tf32=tf32, fault=fault).judged("allowed")) == ["grad.w"]


@pytest.mark.parametrize("seed", range(10))
def test_tf32_passes_with_its_note_unless_float32_is_asked_for(seed):
    allowed, refused = (Network(seed, tf32=True).judged(word) for word in ("allowed", "refused"))
    assert (allowed.ok, allowed.notes[0]) == (True, "tf32")
    assert (wrong(refused), refused.notes[0].partition(":")[0]) == (["output", "grad.w"], "tf32_refused")


def test_tf32_does_not_excuse_a_fault_of_its_own_kernels():
    fault = scaled(1.05, lambda probe: not probe.tf32_off and not probe.float64)
    assert wrong(Network(tf32=True, fault=fault).judged("allowed")) == ["grad.w"]


def test_tf32_does_not_excuse_a_small_fault_of_one_run_alone():
    once = Network(fault=scaled(1.002, lambda probe: not probe.tf32_off)).judged("allowed")
    assert is_lone_excuse(once, Network().judged("allowed"))
    steady = Network(tf32=True).judged("allowed")
    assert not is_lone_excuse(steady, steady)
