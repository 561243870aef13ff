"""The NumPy form of CuPy under jitter, with equal draws and under watch, with no engine."""

import textwrap

import numpy as np
import pytest

from harness.worker.attempt import Attempt
from harness.worker.backends.cupy import CupyBackend
from harness.worker.job import Job
from harness.worker.operations.cupy_arguments import laid_out
from harness.worker.operations.cupy_replay import Replay
from harness.worker.tasks.operations import perform

X = np.random.RandomState(0).standard_normal((6, 5)).astype("f4")


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(body, x=X, top="", task=None, **fields):
        code = f"{top}\ndef model(x, xp):\n{textwrap.indent(body, '    ')}\n"
        job = Job("candidate", "cpu", str(tmp_path), str(tmp_path), str(tmp_path / "case.py"), code, **fields)
        made = Attempt(CupyBackend(), job, {"x": x}, lambda event, arrays: None)
        made.perform(task)
        return made

    return make


@pytest.fixture
def watch(attempt):
    options = {"refuses_tf32": False, "every": False, "only": None, "seconds": 100}
    return lambda *args, **more: attempt(*args, task=perform, task_options=options, **more)


def outputs(attempt):
    return [np.array(array, "f8") for array in attempt.results.values()]


@pytest.mark.parametrize(
    ("x", "template", "one", "other"),
    [
        (
            np.arange(8192, dtype="i4"),
            "f = 10000 ** (xp.arange(32, dtype='f4') / 32)\nreturn xp.sin(x.astype('f4')[:, None] {})",
            "/ f",
            "* (1 / f)",
        ),
        (np.ones(100000, "f4"), "return {}", "(x / 10).sum()", "xp.cumsum(x / 10)[-1]"),
        (
            np.random.RandomState(0).randint(0, 255, (256, 256)).astype("u1"),
            "y = x.astype('f4')[::{}].copy() / 255\nreturn (y - y.mean(0)).sum(0), y.std(0)",
            "1",
            "-1",
        ),
    ],
)
def test_jitter_is_as_large_as_healthy_rounding(attempt, x, template, one, other):
    plain, healthy = (outputs(attempt(template.format(form), x)) for form in (one, other))
    moved = outputs(attempt(template.format(one), x, jittered=True, nudge_seed=1))
    for a, b, c in zip(plain, healthy, moved, strict=True):
        assert np.linalg.norm(b - a) < 4 * np.linalg.norm(c - a)


def test_jitter_leaves_copies_whole_numbers_and_draws_alone(attempt):
    body = """import numpy
assert xp is numpy
return x.T, x[[1, 0]], xp.maximum(x, 0), x == x.max(), xp.floor(x) * 3, x + 0, xp.random.rand(3)"""
    plain, moved = attempt(body), attempt(body, jittered=True, nudge_seed=1)
    assert all(map(np.array_equal, outputs(plain), outputs(moved)))
    assert plain.details["draws"] == moved.details["draws"]


def test_same_draws_seed_a_generator_that_has_no_seed(attempt):
    body = "return x * xp.random.default_rng().random(5), xp.random.RandomState(1).rand(2)"
    first, second = attempt(body, same_draws=True), attempt(body, same_draws=True, jittered=True)
    assert all(map(np.allclose, outputs(first), outputs(second)))
    assert first.details["draws"] == second.details["draws"]
    assert first.details["draws"] != attempt(body.replace("rand(2)", "rand(3)"), same_draws=True).details["draws"]


def spoil(monkeypatch, module, name, fault):
    """Only in float32, so that the float64 form stays right."""
    real = getattr(module, name)

    def spoiled(a, *args, **kwargs):
        result = real(a, *args, **kwargs)
        return fault(a, result) if getattr(a, "dtype", None) == np.float32 else result

    monkeypatch.setattr(module, name, spoiled)


HEALTHY = """from scipy import linalg, ndimage, sparse
y, i = xp.empty_like(x), xp.array([3, 1, 3])
y[...] = 2 - x
y[1:] += y[:-1]
xp.add(y[1:], y[:-1], out=y[1:])
xp.clip(x, -1, 1, y)
y[i] = x[:3]
xp.add.at(y, i, 1)
y.partition(2)
s = x.T @ x
xp.linalg.svd(x), xp.linalg.eigh(s), xp.linalg.eig(s), xp.linalg.qr(x), linalg.lu(s), linalg.lu_factor(s)
x.round().argsort(), x.round().argmax(0), xp.argpartition(x, 2), xp.linalg.lstsq(x, x, rcond=None)
xp.full(3, 0.1, "f4") == 0.1, x.astype("f2").sum(0), xp.arange(5, dtype="f4") / 3, xp.fft.rfft(x[::-1, ::2])
return y, ndimage.convolve(x, s[:3, :3]), sparse.csr_matrix(x) @ s, xp.random.rand(2)"""


def test_healthy_calls_agree_and_compute_the_same(attempt, watch):
    watched = watch(HEALTHY)
    found = watched.details["operations"]
    assert (found["findings"], found["unchecked"]) == ([], ["cupy.random.rand"])
    assert found["checked"] > 25
    assert all(map(np.array_equal, outputs(watched), outputs(attempt(HEALTHY))))
    assert type(np) is type(textwrap)


@pytest.mark.parametrize(("top", "name"), [("", "xp.cumprod"), ("from numpy import cumprod", "cumprod")])
def test_a_wrong_call_is_named_and_gets_a_case(monkeypatch, watch, top, name):
    spoil(monkeypatch, np, "cumprod", lambda a, result: result * np.float32(1.01))
    (found,) = watch(f"y = x + 1\nreturn {name}(y[::-1, ::2], axis=0)", top=top).details["operations"]["findings"]
    assert (found["operation"], found["line"], found["symptom"]) == ("cupy.cumprod", 4, "values")
    assert found["call"] == "[6, 3] float32 strides [-5, 2], axis=0"
    case = {}
    exec(found["code"], case)
    assert np.array_equal(case["model"](X[:, :3], np), np.cumprod(X[:, :3], axis=0))


@pytest.mark.parametrize(("flip", "findings"), [(-1, 0), (1, 1)])
def test_signs_of_singular_vectors_are_free_only_in_pairs(monkeypatch, watch, flip, findings):
    spoil(monkeypatch, np.linalg, "svd", lambda a, found: (-found[0], found[1], flip * found[2]))
    assert len(watch("return xp.linalg.svd(x)").details["operations"]["findings"]) == findings


def test_a_clobbered_input_is_a_finding(monkeypatch, watch):
    faults = [lambda a: a.fill(0)]
    spoil(monkeypatch, np, "cumprod", lambda a, result: (faults and faults.pop()(a), result)[1])
    (found,) = watch("return xp.cumprod(x)").details["operations"]["findings"]
    assert found["symptom"] == "clobbered_input"


def test_an_out_that_numpy_refuses_is_filled_row_by_row(monkeypatch, watch):
    real = np.cumprod

    def in_memory_order(a, out=None):
        return real(a, out=out if out is None or a.dtype != np.float32 else out.ravel("K"))

    monkeypatch.setattr(np, "cumprod", in_memory_order)
    body = "y = xp.zeros(x.shape, 'f4', order='{}')\nxp.cumprod(x, out=y)\nreturn y"
    assert not watch(body.format("C")).details["operations"]["findings"]
    (found,) = watch(body.format("F")).details["operations"]["findings"]
    assert "x1[...] = xp.cumprod(x0).reshape(x1.shape)" in found["code"]


def test_finite_differences_are_not_watched(watch):
    found = watch("return xp.exp(x)", gradient={"wrt": None, "order": 1, "mode": "reverse"}).details["operations"]
    assert found["checked"] == 1


def test_an_error_in_a_check_leaves_the_call_unchecked(monkeypatch, watch):
    monkeypatch.setattr(Replay, "record", None)
    found = watch("return x * 2").details["operations"]
    assert (found["findings"], found["unchecked"]) == ([], ["cupy.multiply"])


@pytest.mark.parametrize(("error", "findings"), [(1e-7, 0), (1e-3, 1)])
def test_a_routine_with_no_array_to_follow_may_compute_in_float32(monkeypatch, watch, error, findings):
    real, errors = np.hanning, iter([error])
    monkeypatch.setattr(np, "hanning", lambda size: real(size) * (1 + next(errors, 0)))
    found = watch("return xp.hanning(11)").details["operations"]
    assert (found["checked"], len(found["findings"])) == (1, findings)


def off_once(monkeypatch, module, name, fault):
    """Only the program's own call, and in float64 as CuPy's is."""
    real, faults = getattr(module, name), [fault]
    monkeypatch.setattr(module, name, lambda x: faults.pop()(real(x.astype("f8"))) if faults else real(x))


@pytest.mark.parametrize(
    ("dtype", "error", "findings"), [("u1", 0, 0), ("u1", 1e-8, 0), ("u1", 1e-3, 1), ("f8", 1e-8, 1)]
)
def test_small_integers_may_be_taken_in_float32(monkeypatch, watch, dtype, error, findings):
    off_once(monkeypatch, pytest.importorskip("scipy.special"), "j0", lambda exact: exact * (1 + error))
    found = watch("from scipy import special\nreturn special.j0(x)", x=np.arange(9).astype(dtype)).details["operations"]
    assert (found["checked"], len(found["findings"])) == (1, findings)


@pytest.mark.parametrize(("dtype", "error", "findings"), [("u1", 0, 0), ("u1", 1e-3, 1), ("f8", 0, 1)])
def test_a_float64_out_does_not_choose_the_loop(monkeypatch, watch, dtype, error, findings):
    special = pytest.importorskip("scipy.special")
    real, errors = special.expn, [error]

    def rounded_once(n, x, out):
        real(n.astype("f8"), x.astype("f8"), out=out)
        if errors:
            out[...] = (out * (1 + errors.pop())).astype("f4")
        return out

    monkeypatch.setattr(special, "expn", rounded_once)
    code = "from scipy import special\nreturn special.expn(xp.array([1, 2, 3], 'u1'), x, out=xp.ones(3))"
    found = watch(code, x=np.array([1, 3, 2], dtype)).details["operations"]
    assert (found["unchecked"], len(found["findings"])) == ([], findings)


def test_an_overflow_of_scipys_float32_loop_is_not_the_truth(monkeypatch, watch):
    off_once(monkeypatch, pytest.importorskip("scipy.special"), "expm1", lambda exact: exact)
    found = watch("from scipy import special\nreturn special.expm1(x)", x=np.array([1, 126], "i1")).details[
        "operations"
    ]
    assert (found["checked"], found["findings"]) == (1, [])


@pytest.mark.parametrize(("left", "findings"), [(1e-16, 0), (1e-9, 1)])
def test_integers_that_cancel_may_leave_rounding(monkeypatch, watch, left, findings):
    off_once(monkeypatch, np, "gradient", lambda exact: exact + left)
    assert len(watch("return xp.gradient(x)", x=np.ones(9, "i4")).details["operations"]["findings"]) == findings


@pytest.mark.parametrize("dtype", ["i4", "f8"])
@pytest.mark.parametrize(("left", "findings"), [(1e-11, 0), (1e-3, 1)])
def test_a_large_sum_of_whole_numbers_leaves_rounding_beside_it(monkeypatch, watch, dtype, left, findings):
    off_once(monkeypatch, np.fft, "rfft", lambda exact: exact + left)
    found = watch("return xp.fft.rfft(x)", x=np.ones(65535, dtype)).details["operations"]
    assert (found["checked"], len(found["findings"])) == (1, findings)


@pytest.mark.parametrize(("result", "findings"), [(0.0, 0), (1e-9, 1)])
def test_float64s_own_rounding_is_not_the_truth(monkeypatch, watch, result, findings):
    constants = (np.full(23, value) for value in np.linspace(2, 3, 99))
    x = next(constant for constant in constants if constant.var() > 0)
    off_once(monkeypatch, np, "var", lambda exact: exact * 0 + result)
    found = watch("return xp.var(x)", x=x).details["operations"]
    assert (found["checked"], len(found["findings"])) == (1, findings)


@pytest.mark.parametrize("steps", [(5, 1), (-5, 1), (1, 6)])
def test_a_copy_keeps_the_distance_from_an_aligned_address(steps):
    copy = laid_out(X, np, steps, 3)
    assert np.array_equal(copy, X)
    assert copy.ctypes.data % 16 == 3 * X.itemsize
