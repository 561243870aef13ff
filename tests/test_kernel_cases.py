"""What the author of a kernel needs of a case: layouts, a reference function, and finer keys."""

import os
import subprocess
import sys
from collections import deque
from contextlib import nullcontext
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import harness
from harness.case.errors import CaseError
from harness.case.loader import load_one
from harness.case.schema import Expect
from harness.comparison.dtypes import FLOAT8, narrow
from harness.debug.export.script import write_script
from harness.judge.verdict import applies
from harness.worker.attempt import Attempt
from harness.worker.backends.cupy import CupyBackend
from harness.worker.job import Job
from tests.planted import HEALTHY, WRONG, agreement, codes, on_candidate, tags

# For the shape [2, 3, 4]: the strides in elements, and the offset.
STRIDES = {
    "contiguous": ((12, 4, 1), 0),
    "transposed": ((12, 1, 3), 0),
    "channels_last": ((12, 1, 3), 0),
    "strided": ((24, 8, 2), 0),
    "offset": ((12, 4, 1), 1),
    "expanded": ((0, 4, 1), 0),
}
EVERY_LAYOUT = {layout: {"shape": [2, 3, 4], "layout": layout} for layout in STRIDES}
# The candidate is off by more than rounding, so that float64 and nudged runs are made too.
LAID_OUT = f"""
def model(target, **inputs):
    for name, x in inputs.items():
        assert WHERE == {STRIDES}[name], name
    CHANGE
    return [x * x * (1 + 4e-6 * (target.role == "candidate")) for x in inputs.values()]
"""
TORCH_PLACE = "(x.stride(), x.storage_offset())"
NUMPY_PLACE = "(tuple(s // x.itemsize for s in x.strides), x.ctypes.data % 16 // x.itemsize)"


@pytest.mark.parametrize(
    ("library", "place", "change", "gradient"),
    [
        ("cupy", NUMPY_PLACE, "", True),
        ("torch", TORCH_PLACE, "", True),
        ("torch", TORCH_PLACE, "inputs['strided'].mul_(2)", True),
        ("torch", TORCH_PLACE, "", {"mode": "forward"}),
    ],
)
def test_every_attempt_gets_the_layout(judge, library, place, change, gradient):
    code = LAID_OUT.replace("WHERE", place).replace("CHANGE", change)
    result = judge(code, library=library, inputs=EVERY_LAYOUT, gradient=gradient)
    assert result.verdict == "pass", result.failure or result.notes
    assert {"float64", "float64, nudged"} <= {attempt.purpose for attempt in result.attempts}
    assert {attempt.outcome for attempt in result.attempts} == {"returned"}
    assert any(name.startswith("grad.expanded") for name in agreement(result))


def test_finite_differences_confirm_the_gradient_of_every_layout(judge):
    code = "def model(**inputs):\n    return [x.cumsum(0).sin() for x in inputs.values()]"
    result = judge(code, library="torch", inputs=EVERY_LAYOUT, gradient={"check": True})
    assert (result.verdict, result.notes) == ("pass", ["gradient_checked"])


def test_a_kernel_that_ignores_strides_meets_nan(judge):
    code = """
    def model(x, target):
        return x.as_strided(x.shape, (5, 1)) + 0 if target.role == "candidate" else x + 0
    """
    result = judge(code, library="torch", inputs={"x": {"shape": [4, 5], "layout": "strided"}}, gradient=False)
    assert (*tags(result), result.failure.symptom) == ("fail", "wrong_result", "candidate", "forward", "nonfinite")


KERNEL = """
def plain(x, out, xp):
    {plain}

def model(x, out, xp, target):
    assert target.role == "candidate" and "64" not in str(x.dtype)
    {kernel}
"""
BY_PLAIN = {"reference": {"function": "plain"}, "inputs": {"x": {"shape": [4, 5]}, "out": {"shape": [4, 5]}}}
SINE, SINE_IN_PLACE = "return xp.sin(x)", "out[...] = xp.sin(x)"


@pytest.mark.parametrize(
    ("plain", "kernel", "symptom", "names"),
    [
        (SINE, "return xp.sin(x) * (1 + 4e-6)", None, None),
        (SINE, "return xp.sin(x) * 1.001", "values", ["output"]),
        (SINE, "y = xp.sin(x); x[0] = 0; return y", "clobbered_input", ["state.x"]),
        (SINE_IN_PLACE, SINE_IN_PLACE, None, None),
        (SINE_IN_PLACE, "out[:3] = xp.sin(x[:3])", "values", ["state.out"]),
        (f"{SINE_IN_PLACE}; return x + 1", "return x + 1", "values", ["state.out"]),
    ],
)
def test_a_kernel_is_held_against_its_reference_function(judge, plain, kernel, symptom, names):
    result = judge(KERNEL.format(plain=plain, kernel=kernel), **BY_PLAIN, gradient=False)
    found = result.failure and (result.failure.role, result.failure.symptom, result.failure.names)
    assert (result.verdict, found) == (("fail", ("candidate", symptom, names)) if symptom else ("pass", None))
    assert all(attempt.outcome == "returned" for attempt in result.attempts)


def test_no_tolerance_is_offered_for_a_clobbered_input(judge):
    result = judge(KERNEL.format(plain=SINE, kernel="y = xp.sin(x); x[0] = 0; return y"), **BY_PLAIN, gradient=False)
    assert [(diff.name, diff.rtol, diff.atol) for diff in result.diffs if not diff.ok] == [("state.x", None, None)]


@pytest.mark.parametrize(
    ("plain", "tolerance", "symptom"),
    [
        (SINE, {"rtol": 0.05}, "clobbered_input"),
        (SINE, {"output": {"rtol": 0.05}}, "clobbered_input"),
        (SINE, {"state.x": {"rtol": 0.05}}, None),
        ("y = xp.sin(x); x *= 1.02; return y", {"rtol": 0.05}, None),
    ],
)
def test_only_a_tolerance_that_names_an_input_excuses_overwriting_it(judge, plain, tolerance, symptom):
    code = KERNEL.format(plain=plain, kernel="y = xp.sin(x); x *= 1.01; return y")
    result = judge(code, **BY_PLAIN, gradient=False, tolerance=tolerance)
    assert (result.verdict, result.failure and result.failure.symptom) == ("fail" if symptom else "pass", symptom)


def test_without_a_reference_function_an_input_may_be_scratch_space(judge):
    assert judge(on_candidate("y = 2 * x; x[...] = 0; return y")).verdict == "pass"


TORCH_KERNEL = """
import torch

class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, out):
        ctx.save_for_backward(x, out)
        return x * out

    @staticmethod
    def backward(ctx, cotangent):
        x, out = ctx.saved_tensors
        {backward}

def unseen(into, values):
    into.data.copy_(values.detach())
    return into

def plain(x, out):
    return x * out

def model(x, out):
    return {kernel}
"""
APPLIED = "Product.apply(x, out)"


@pytest.mark.parametrize(
    ("kernel", "backward", "gradient", "agreed"),
    [
        (APPLIED, "return cotangent * out, cotangent * x", None, {"grad.x": True, "grad.out": True}),
        (APPLIED, "return cotangent * out, cotangent", None, {"grad.x": True, "grad.out": False}),
        (APPLIED, "return cotangent * out, None", None, {"grad.x": True}),
        (APPLIED, "return cotangent * out, None", True, {"grad.x": True, "grad.out": False}),
        (APPLIED, "return torch.autograd.Function.backward(ctx)", None, {}),
        ("unseen(torch.empty_like(x), x * out)", "", None, {}),
        ("unseen(x.clone().view(4, 5), x * out)", "", None, {}),
    ],
)
def test_the_gradients_that_a_kernel_has_are_compared(judge, kernel, backward, gradient, agreed):
    result = judge(
        TORCH_KERNEL.format(kernel=kernel, backward=backward), library="torch", gradient=gradient, **BY_PLAIN
    )
    assert agreement(result) == {"output": True, **agreed}
    assert result.verdict == ("pass" if all(agreed.values()) else "fail")
    assert codes(result) == ({"no_kernel_gradient"} if len(agreed) < 2 else set())


@pytest.mark.parametrize(
    ("plain", "kernel", "agreed"),
    [
        ("return out.copy_(x)", "out.data.copy_(x.data); return out", {"output": True, "state.out": True}),
        ("x.mul_(2)", "x.data.mul_(2)", {"state.x": True}),
        (
            "(2 * x).sum().backward(); return 1.0",
            "(3 * x).sum().backward(); return 1.0",
            {"output": True, "grad.x": False},
        ),
    ],
)
def test_a_torch_kernel_may_write_in_place_or_run_its_own_backward_pass(judge, plain, kernel, agreed):
    result = judge(KERNEL.format(plain=plain, kernel=kernel), library="torch", **BY_PLAIN)
    assert (result.verdict, agreement(result)) == ("pass" if all(agreed.values()) else "fail", agreed)


def test_a_pallas_kernel_needs_no_gradient(judge):
    code = """
    import jax
    from jax.experimental import pallas as pl

    def sine(x, out):
        out[...] = jax.numpy.sin(x[...]) + pl.program_id(0)

    def plain(x):
        return jax.numpy.sin(x)

    def model(x):
        return pl.pallas_call(sine, jax.ShapeDtypeStruct(x.shape, x.dtype), grid=(1,), interpret=True)(x)
    """
    result = judge(code, library="jax", reference={"function": "plain"}, compile=True)
    assert (result.verdict, codes(result), agreement(result)) == ("pass", {"no_kernel_gradient"}, {"output": True})


def test_a_result_is_read_before_other_streams_are_waited_for(tmp_path, monkeypatch):
    class Streams(CupyBackend):
        """Work is left running from the second call on, as where the first call's compilation hides it."""

        calls, running = 0, deque()

        def exposing(self, program):
            self.calls += 1
            program.code.launch = self.running.append if self.calls > 1 else lambda work: work()
            return nullcontext(["a side stream"])

        def synchronize(self):
            while self.running:
                self.running.pop()()

        def device_of(self, value):
            return "gpu"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    code = "plain = None\ndef model(x):\n    y = 0 * x\n    launch(lambda: y.fill(7))\n    return y"
    job = Job("candidate", "gpu", ".", ".", code=code, reference_function="plain", exposes_faults=True)
    attempt = Attempt(Streams(), job, {"x": np.ones(3)}, lambda header, arrays: None)
    attempt.perform()
    assert [array.tolist() for array in attempt.results.values()] == [[0, 0, 0]]
    assert (attempt.details["late"], [note.word for note in attempt.notes]) == (["output"], ["other_stream"])


def test_assert_parity_takes_a_reference():
    def kernel(x, scale, target, clobbers=False):
        assert target.role == "candidate"
        result = x * scale
        x[0] *= 1 + clobbers
        return result

    def plain(x, scale, xp):
        return xp.multiply(x, scale)

    x = np.linspace(1, 2, 6, dtype="f4").reshape(2, 3).T
    keys = {"library": "cupy", "candidate": "cpu", "reference": plain, "scale": 3}
    assert harness.assert_parity(kernel, x, **keys).verdict == "pass"
    with pytest.raises(AssertionError, match=r"(?s)clobbered_input.*state\.x"):
        harness.assert_parity(partial(kernel, clobbers=True), x, **keys)


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_is_rounded_as_the_libraries_round_it(name):
    kind = getattr(ml_dtypes, name)
    every = np.arange(256, dtype=np.uint8).view(kind).astype(np.float32)
    finite = np.unique(every[np.isfinite(every)])
    values = np.concatenate([finite, *(finite[:-1] + share * np.diff(finite) for share in (0.25, 0.5, 0.75))])
    assert narrow(values, name).tobytes() == values.astype(kind).astype(np.float32).tobytes()
    assert narrow(np.array(1e9), name) == finite[-1]


@pytest.mark.parametrize(("library", "widened"), [("torch", "a.to(x.dtype)"), ("jax", "a.astype(x.dtype)")])
def test_a_float8_input_has_its_type_and_no_gradient(judge, library, widened):
    code = f"""
    def model(a, x, target):
        assert ("float64" if target.role == "referee" else "float8_e4m3fn") in str(a.dtype)
        return {widened} * x * (1 + 2.6e-6 * (target.role == "candidate"))
    """
    a = {"shape": [4, 5], "dtype": "float8_e4m3fn", "layout": "strided" if library == "torch" else "contiguous"}
    result = judge(code, library=library, inputs={"a": a, "x": {"shape": [4, 5]}})
    assert (result.verdict, {d.name: d.rule for d in result.diffs}) == (
        "pass",
        {"output": "referee", "grad.x": "referee"},
    )


def test_sizes_follow_a_matrix_value(write_case):
    inputs = {"x": {"shape": ["2*$n", "$n+1", "($n + 3) // 2 % 4"], "init": {"uniform": ["-$n", "$n"]}}}
    cases = harness.load_cases(write_case(inputs=inputs, matrix={"n": [1, 6]}))
    found = [(case.spec.inputs["x"].shape, case.spec.inputs["x"].init[1]) for case in cases]
    assert found == [([2, 2, 2], -1), ([12, 7, 0], -6)]


@pytest.mark.parametrize(
    ("tolerance", "agreed"),
    [
        ({"output.0": {"rtol": 0.1}}, [True, False]),
        ({"output.1": {"rtol": 1e-9}, "output.*": {"rtol": 0.1}}, [True, False]),
        ({"out*": {"rtol": 0.1}}, [True, True]),
    ],
)
def test_a_tolerance_by_name_leaves_the_other_results_to_the_automatic_rule(judge, tolerance, agreed):
    code = "def model(x, target):\n    off = target.role == 'candidate'\n    return x * 1.01**off, x * 1.001**off, x"
    result = judge(code, tolerance=tolerance, gradient=False)
    assert agreement(result) == dict(zip(["output.0", "output.1", "output.2"], [*agreed, True], strict=True))
    assert result.verdict == ("pass" if all(agreed) else "fail")


@pytest.mark.parametrize(
    ("gpu", "device", "expected"),
    [("*h100*", "gpu", True), (["sm_8?", "sm_90"], "gpu", True), ("sm_8*", "gpu", False), ("sm_8*", None, True)],
)
def test_a_known_failure_can_be_tied_to_a_card(gpu, device, expected):
    card = ["NVIDIA H100 80GB HBM3", "sm_90"] if device else []
    assert applies(Expect(mode="crash", gpu=gpu), {}, {}, device, card) == expected


def test_a_failure_on_the_cpu_is_not_known_by_a_card(judge):
    assert judge(WRONG, expect={"mode": "wrong_result", "device": "any", "gpu": "*"}).verdict == "fail"


def test_calls_through_the_scipy_namespace_are_checked(judge):
    code = "def model(x, scp):\n    return scp.ndimage.uniform_filter(scp.special.erf(x))"
    result = judge(code, operations="always", gradient=False)
    assert (result.verdict, result.operations.checked, result.operations.unchecked) == ("pass", 2, [])
    assert judge("def model(scp):\n    return 2 * scp", inputs={"scp": {"shape": [2]}}).verdict == "pass"


@pytest.mark.slow
def test_a_kernels_case_shrinks_and_exports(cpu_engine, gpucompat, write_case, tmp_path):
    code = """
    import os

    def plain(x):
        return x * x

    def model(x):
        y = x * x * 1.01
        if not x.flags.c_contiguous and "MENDED" not in os.environ:
            x += 1
        return y
    """
    keys = {"reference": {"function": "plain"}, "tolerance": {"output": {"rtol": 0.1}}, "matrix": {"n": [4]}}
    path = write_case(code, inputs={"x": {"shape": ["2*$n-2"], "layout": "strided"}}, **keys, gradient=False)
    assert gpucompat("shrink", path, "--candidate", "cpu", "--out", "small.yaml").returncode == 0
    small = load_one(str(tmp_path / "small.yaml"))
    assert (small.spec.inputs["x"].shape, small.spec.inputs["x"].layout) == ([2], "strided")
    (tmp_path / "script.py").write_text(write_script(small, cpu_engine.run(small), "cpu", []))
    for mended, status in (({}, 1), ({"MENDED": "1"}, 0)):
        ended = subprocess.run([sys.executable, tmp_path / "script.py"], env=os.environ | mended, capture_output=True)
        assert (ended.returncode, b"state.x" in ended.stdout, ended.stderr) == (status, bool(status), b"")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"library": "jax", "inputs": {"x": {"shape": [2, 2], "layout": "strided"}}}, "JAX's arrays have no layout"),
        ({"inputs": {"x": {"values": [1, 2], "layout": "transposed"}}}, r"2 or more dimensions.* is \[2\]"),
        ({"inputs": {"x": {"shape": [2], "layout": "stride"}}}, "did you mean 'strided'"),
        ({"reference": {"function": "model"}}, "reference.function: .*define a plain function"),
        ({"reference": {"funtcion": "plain"}}, "did you mean 'function'"),
        ({"reference": {"function": "plan"}, "code": HEALTHY + "def plain(x): ..."}, "did you mean 'plain'"),
        ({"reference": {"function": "plain"}, "code": HEALTHY + "def plain(y): ..."}, r"plain\(\) asks for 'y'"),
        ({"reference": {"function": "plain"}, "library": "script"}, "no function can be its reference"),
        ({"inputs": {"x": {"shape": [2], "dtype": "e5m2"}}}, "only torch and jax have float8_e5m2"),
        ({"library": "jax", "inputs": {"x": {"values": [500], "dtype": "e4m3"}}}, "too large"),
        ({"inputs": {"x": {"shape": ["$n/2"]}}, "matrix": {"n": 4}}, "allowed: whole numbers"),
        ({"inputs": {"x": {"shape": ["$n**99"]}}, "matrix": {"n": 4}}, "allowed: whole numbers"),
        ({"inputs": {"x": {"shape": ["exit($n)"]}}, "matrix": {"n": 4}}, "allowed: whole numbers"),
        ({"inputs": {"x": {"shape": ["2*$m"]}}, "matrix": {"n": 4}}, "m is not a key of `matrix`"),
        ({"inputs": {"x": {"shape": ["2*$n"]}}, "matrix": {"n": "a"}}, "needs a whole number"),
        ({"inputs": {"x": {"shape": ["2//$n"]}}, "matrix": {"n": 0}}, "divides by zero"),
        ({"tolerance": {"x": {"rtol": 1}}}, "tolerance.x: matches no result"),
        ({"tolerance": {"output": {"rtl": 1}}}, "tolerance.output.rtl: .*did you mean 'rtol'"),
        ({"tolerance": {"rtl": 1}}, "tolerance.rtl: .*did you mean 'rtol'"),
        ({"expect": {"mode": "crash", "gpu": "sm_90", "device": "cpu"}}, "would never apply"),
        ({"library": "torch", "code": "def model(scp): ..."}, "asks for 'scp'"),
    ],
)
def test_a_mistake_is_told_with_its_line(write_case, keys, words):
    with pytest.raises(CaseError, match=rf"\.yaml:\d+: .*{words}"):
        load_one(str(write_case(**keys)))
