"""Results that move from one run to the next."""

import itertools
import json

import ml_dtypes
import numpy as np
import pytest

from harness.comparison.keys import Key, Kind
from harness.comparison.spool import STRETCH
from harness.judge.drift import drift_between, drift_in_full, imprints_of
from harness.judge.result import Diff

X = np.random.default_rng(99).normal(size=(64, 64)).astype("f4")
SCALED = """
import pathlib

def model(x):
    return x * x.dtype.type(pathlib.Path({knob!r}).read_text()), x
"""


def imprints(*runs, error=0.0):
    diffs = [Diff(name="output", ok=True, error=error)]
    return imprints_of([{Key(Kind.OUTPUT, "output"): np.asarray(run)} for run in runs], diffs, False)


def noisy(size, seed, like=X):
    return (like * (1 + size * np.random.default_rng(seed).normal(size=like.shape))).astype(like.dtype)


@pytest.mark.parametrize(
    "array", [X, X[0, 0], X.astype("f8") * 1e300, X * np.float32(1e-30), X * 1j, np.resize(X, 2 * STRETCH + 3)]
)
def test_a_tenth_of_a_percent_is_drift_and_has_its_size(array):
    drift = drift_between(imprints(array), imprints(array * array.dtype.type(1.001)))
    assert (drift.changed, drift.names, drift.size) == (True, ["output"], pytest.approx(1e-3, rel=0.01))
    assert not drift_between(imprints(array), imprints(array.copy())).changed


@pytest.mark.parametrize("seed", range(5))
def test_a_move_that_keeps_the_scale_is_estimated(seed):
    assert drift_between(imprints(X), imprints(noisy(1e-3, seed))).size == pytest.approx(1e-3, rel=0.7)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (X, X.T),
        (X, -X),
        (X, X.ravel()),
        (X, X.astype("f8")),
        ([np.nan, 1.0], [1.0, np.nan]),
        ([np.inf, 1.0], [-np.inf, 1.0]),
        ([np.nan, 1.0], [np.nan, 1.001]),
        (np.zeros(3), np.full(3, 1e-9)),
        (np.arange(10_000), np.arange(10_000) + (np.arange(10_000) == 77)),
    ],
)
def test_other_moves(then, now):
    assert drift_between(imprints(then), imprints(now)).changed


def test_a_result_does_not_drift_within_its_own_variation():
    then, now = (imprints(noisy(1e-2, seed), noisy(1e-2, seed + 1)) for seed in (0, 2))
    assert not drift_between(then, now).changed
    assert drift_between(then, imprints(noisy(1e-2, 2) * np.float32(1.2))).changed
    assert not drift_between(imprints([1.0], [1.0, 2.0]), imprints([3.0, 4.0, 5.0])).changed


def test_another_kernel_is_no_drift_but_a_bias_or_a_coarser_kernel_is():
    one, other = (imprints(noisy(3e-4, seed), error=3e-4) for seed in (0, 1))
    assert not drift_between(one, other).changed
    assert drift_between(one, imprints(noisy(3e-4, 0) * np.float32(1.0005), error=3e-4)).changed
    assert drift_between(imprints(X, error=1e-7), other).changed


def test_two_elements_that_change_places_are_seen_wherever_they_are():
    order = np.arange(130)
    then = imprints(order)
    for first, second in itertools.combinations(order[::4], 2):
        swapped = order.copy()
        swapped[[first, second]] = second, first
        assert drift_between(then, imprints(swapped)).changed, (first, second)


def masked(array, mask=-1e9, column=0):
    return np.where(np.arange(64) == column, np.float32(mask), array)


@pytest.mark.parametrize("mask", [-1e9, np.finfo("f4").min])
def test_a_mask_hides_no_move_and_no_noise(mask):
    then = imprints(masked(X, mask))
    assert drift_between(then, imprints(masked(X * np.float32(1.001), mask))).size == pytest.approx(1e-3, rel=0.01)
    assert drift_between(then, imprints(masked(X, mask, column=1))).changed
    of_the_whole = 3e-4 * 8 / -float(mask)
    one, other = (imprints(masked(noisy(3e-4, seed), mask), error=of_the_whole) for seed in (0, 1))
    assert not drift_between(one, other).changed


OUTPUT, STATE, GRADIENT = Key(Kind.OUTPUT, "output"), Key(Kind.STATE, "module.mean"), Key(Kind.GRADIENT, "w")


@pytest.mark.parametrize(
    ("then", "now", "names"),
    [
        ([{OUTPUT: X, GRADIENT: X}], [{OUTPUT: X}], ["grad.w"]),
        ([{OUTPUT: X, STATE: X}], [{OUTPUT: X}], ["state.mean"]),
        ([{OUTPUT: X}], [{Key(Kind.OUTPUT, "output.0"): X}], ["output", "output.0"]),
        ([{OUTPUT: X, GRADIENT: 0 * X}], [{OUTPUT: X}], []),
        ([{OUTPUT: X}, {OUTPUT: X, STATE: X}], [{OUTPUT: X}], []),
    ],
)
def test_a_result_that_comes_or_goes_has_moved(then, now, names):
    nights = [imprints_of(runs, [], False) for runs in (then, now)]
    for drift in (drift_between(*nights), drift_between(*nights[::-1]), drift_in_full(then[0], now[0], *nights)):
        assert (drift.changed, sorted(drift.names)) == (bool(names), names)


def test_a_gradient_that_is_only_noise_may_appear():
    noise = imprints_of([{OUTPUT: X, GRADIENT: 1e-9 * X}], [Diff(name="grad.w", ok=True, error=1.4)], False)
    assert not drift_between(imprints_of([{OUTPUT: X, GRADIENT: 0 * X}], [], False), noise).changed


def test_in_full_one_element_of_a_million_is_enough_unless_the_result_is_noisy():
    then = np.ones(10**6, "f4")
    now = np.r_[np.float32(1.001), then[1:]]
    for error, changed in ((1e-7, True), (3e-4, False)):
        nights = [imprints(array, error=error) for array in (then, now)]
        assert drift_in_full({OUTPUT: then}, {OUTPUT: now}, *nights).changed == changed


def test_a_damaged_imprint_says_nothing():
    assert drift_between({"output": "?"}, imprints(X)) is None


@pytest.fixture
def night(gpucompat, write_case, results, tmp_path):
    knob = tmp_path / "knob"
    write_case(SCALED.format(knob=str(knob)), name="scaled")

    def run(scale, *words, out="out"):
        knob.write_text(scale)
        ended = gpucompat("run", "--candidate", "cpu", "--out", out, "--fail-on", "fail,drift", *words)
        return ended, results(out)["scaled"]

    return run


def test_nights_of_a_case_that_moves_on_both_devices(night, tmp_path):
    assert night("1", "--history", "past")[1]["drift"] is None
    ended, same = night("1", "--history", "past")
    assert (ended.returncode, same["drift"]["changed"], same["history"]["nights"]) == (0, False, [])

    stored = sorted((tmp_path / "past").iterdir())[-1]
    run = json.loads(stored.read_text())
    run["environment"]["packages"]["numpy"] = "1.0"
    stored.write_text(json.dumps(run))
    ended, moved = night("1.001", "--history", "past", "-n", "2")
    drift = moved["drift"]
    assert (ended.returncode, moved["verdict"], drift["changed"]) == (1, "pass", True)
    assert (drift["size"], drift["versions"]) == (pytest.approx(1e-3, rel=0.01), {"numpy": ["1.0", np.__version__]})
    assert set(drift["names"]) == {"output.0", "grad.x"}
    assert [attempt["purpose"] for attempt in moved["attempts"]].count("variation") == 4
    assert [each["drifted"] for each in moved["history"]["nights"]] == [False, False, True]
    assert "moved by" in ended.stdout and "numpy 1.0 →" in ended.stdout
    assert "### Drift (1)" in (tmp_path / "out/summary.md").read_text()

    case = tmp_path / "cases/scaled.yaml"
    case.write_text(case.read_text().replace("), x", "), -x"))
    ended, edited = night("1.002", "--history", "past")
    assert (ended.returncode, edited["drift"]) == (0, None)


def test_what_varies_between_processes_does_not_drift(gpucompat, write_case, results):
    write_case(
        "import os\ndef model(x):\n    return x + 1e-3 * (os.getpid() * 7919 % 1009) / 1009",
        name="pid",
        reference=False,
        gradient=False,
    )
    gpucompat("run", "--candidate", "cpu", "--out", "first")
    gpucompat("run", "--candidate", "cpu", "--out", "out", "--baseline", "first")
    attempts = [attempt["purpose"] for attempt in results()["pid"]["attempts"]]
    assert ("variation" in attempts, results()["pid"]["drift"]["changed"]) == (True, False)


def test_the_order_of_a_set_is_the_same_every_night(gpucompat, write_case, results):
    write_case("def model(x, xp):\n    return x[0, 0] * xp.array([*map(ord, set('abcdefghij'))], 'f4')", name="set")
    gpucompat("run", "--candidate", "cpu", "--out", "first")
    gpucompat("run", "--candidate", "cpu", "--out", "out", "--baseline", "first")
    assert results()["set"]["drift"]["changed"] is False


def test_saved_results_are_not_overwritten_by_the_run_that_is_held_against_them(night, gpucompat, tmp_path):
    night("1", "--save-results", out="saved")
    before = (tmp_path / "saved/report.json").read_bytes()
    ended = gpucompat("run", "--candidate", "cpu", "--out", "saved", "--against", "./saved/report.json")
    assert (ended.returncode, "another --out" in ended.stderr) == (2, True)
    assert (tmp_path / "saved/report.json").read_bytes() == before
    assert night("1", "--against", "saved/report.json")[1]["drift"]["in_full"]


def test_a_gate_names_the_cases_that_it_could_not_judge(night, gpucompat):
    told = "--fail-on {} could not judge scaled"
    assert told.format("drift") in night("1", out="first")[0].stdout
    assert "could not judge" not in night("1", "--baseline", "first")[0].stdout
    assert told.format("cost") in gpucompat("report", "out", "--fail-on", "cost").stdout
    assert "could not judge" not in gpucompat("report", "out").stdout


@pytest.mark.slow
def test_saved_results_are_compared_in_full(night, gpucompat, tmp_path):
    saved = night("1", "--save-results", out="saved")[1]["saved"]
    assert gpucompat("report", "saved", "--out", "merged").returncode == 0
    ended, same = night("1", "--against", "merged")
    assert (ended.returncode, same["drift"]["changed"], same["drift"]["in_full"]) == (0, False, True)
    ended, moved = night("1.001", "--against", "merged")
    diff = next(diff for diff in moved["drift"]["diffs"] if diff["name"] == "output.0")
    assert (ended.returncode, diff["ok"], diff["error"]) == (1, False, pytest.approx(1e-3, rel=0.01))

    ended = gpucompat("run", "--candidate", "cpu", "--against", "out")
    assert (ended.returncode, "--save-results" in ended.stderr) == (2, True)
    (tmp_path / "merged" / saved).write_bytes(b"PK\x03\x04")
    ended = gpucompat("run", "--candidate", "cpu", "--against", "merged")
    assert (ended.returncode, "is damaged" in ended.stdout) == (3, True)


def test_bfloat16_results_are_saved_as_they_are(gpucompat, write_case, results):
    write_case(name="narrow", inputs={"x": {"shape": [9], "dtype": np.dtype(ml_dtypes.bfloat16).name}}, gradient=False)
    gpucompat("run", "--candidate", "cpu", "--out", "saved", "--save-results")
    gpucompat("run", "--candidate", "cpu", "--out", "out", "--against", "saved")
    assert [results()["narrow"]["drift"][name] for name in ("changed", "size", "in_full")] == [False, 0, True]
