"""Time and memory, held against an earlier run. No test here depends on how quick the machine is."""

import json
import sys
from collections import Counter
from itertools import groupby, permutations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness.case.loader import load_one
from harness.debug.bisect.gauge import Gauge
from harness.debug.bisect.ladder import EnvironmentLadder, Rung
from harness.debug.bisect.search import Reading
from harness.engine.engine import Engine
from harness.engine.options import Options
from harness.envs.existing import Existing
from harness.judge.cost import cost_of, has_risen, held_against, moves_between
from harness.judge.result import Figures, Result, Round
from harness.report.movements import apply_movements, describe_cost, latest_figures
from harness.report.record import Report
from harness.report.stored_run import stored
from harness.report.summary import render_summary
from harness.report.terminal import closing_lines

HUNGRY = """
import pathlib

def model(x, xp):
    return x * xp.ones(int(pathlib.Path({knob!r}).read_text()) << 20, "u1")[-1]
"""
COUNTING = {
    "jax": """
        import pathlib

        def model(x):
            with pathlib.Path({log!r}).open("a") as log:
                log.write("traced ")
            return x * x
        """,
    "torch": """
        import pathlib

        def model(x):
            y = x * x
            y.register_hook(lambda _: pathlib.Path({log!r}).open("a").write("back ") and None)
            return y
        """,
}


def rounds(*times, peak=1000, noise=0.02, host=1.0, seed=0, **figures):
    chance = np.random.default_rng(seed)
    samples = (list(time * (1 + noise * np.abs(chance.normal(size=7)))) for time in times)
    usual = {"yardstick": host, "memory_yardstick": 1, "peak_bytes": peak}
    return [Round(**{"samples": each, "fastest": min(each), **usual, **figures}) for each in samples]


def judged(now, then=None):
    return held_against(cost_of(then or rounds(1, 1, 1, seed=1), 2), cost_of(now, 2))


@pytest.mark.parametrize(
    ("now", "metrics", "is_worse"),
    [
        (rounds(*[1.3] * 6), ["time"], True),
        (rounds(*[0.7] * 6), ["time"], False),
        (rounds(*[1] * 6, peak=1300), ["memory"], True),
        (rounds(*[1.05] * 6, peak=1050), [], False),
        (rounds(1.3, 1.3, 1.3, 1, 1, 1), [], False),
        (rounds(1.3, 1.3, 1, 1.3, 1.3, 1.3), [], False),
        (rounds(1.3, 1.3, 1.3, 0.7, 0.7, 0.7), [], False),
        (rounds(*[1.3] * 6, host=1.3), [], False),
    ],
)
def test_a_change_needs_a_factor_and_a_second_measurement(now, metrics, is_worse):
    cost = judged(now)
    assert (cost.changed, cost.metrics, has_risen(cost)) == (bool(metrics), metrics, is_worse)


@pytest.mark.parametrize("sign", [{"host": 1.5}, {"memory_yardstick": 1.5}, {"waiting": 0.33}, {"fastest": 1.02}])
def test_what_a_slow_or_busy_host_explains_is_no_change_either_way(sign):
    quiet, disturbed = rounds(*[1] * 6, seed=1), rounds(*[1.5] * 6, **sign)
    rise, fall = judged(disturbed, quiet), judged(quiet, disturbed)
    assert (rise.changed, rise.unconfirmed, fall.changed, fall.unconfirmed) == (False, ["time"], False, [])
    assert judged(rounds(*[2] * 6, **{**sign, "fastest": 2}), quiet).metrics == ["time"]


def test_a_change_must_be_beyond_the_spread_of_either_night():
    steady, unsteady = rounds(*[1] * 6, seed=1), rounds(*[1.7] * 6, fastest=1.3)
    rise, fall = judged(unsteady, steady), judged(steady, unsteady)
    assert (rise.changed, rise.unconfirmed, fall.changed) == (False, ["time"], False)
    assert not judged(rounds(*[1.3] * 6), rounds(1.15, 1.15, 1.15, fastest=0.9)).changed
    assert judged(rounds(*[2.6] * 6, fastest=2), steady).metrics == ["time"]


def test_recorded_nights_of_a_shared_host_are_no_change():
    """20 bundled cases, unchanged, on four nights of two virtual machines with an H200."""
    recorded = json.loads(Path(__file__).with_name("unchanged_nights.json").read_text())
    for case_id, nights in recorded.items():
        for then, now in permutations([[Round(**each) for each in night] for night in nights], 2):
            assert moves_between(then, now) == {}, case_id


def test_a_fall_must_be_beyond_the_host_at_its_worst_on_the_earlier_night():
    disturbed = rounds(1.3, 1.3) + rounds(1.3, host=1.6)
    assert not judged(rounds(*[1] * 6), disturbed).changed
    assert judged(rounds(*[0.5] * 6), disturbed).metrics == ["time"]
    assert judged(disturbed * 2).metrics == ["time"]


def test_a_doubt_about_time_is_told_beside_a_change_in_memory():
    cost = judged(rounds(*[1.3] * 6, host=1.5, peak=1300))
    assert (cost.metrics, cost.unconfirmed) == (["memory"], ["time"])
    assert describe_cost(cost).endswith("its time may have changed, but that is not confirmed")


@pytest.mark.parametrize(
    ("seconds", "share", "host", "metrics"),
    [(1, 0.03, 2, ["time"]), (0.058, 0.14, 1.7, ["time"]), (0.058, 0.5, 1.7, []), (0.0001, 0.14, 1.7, [])],
)
def test_a_slow_host_explains_its_share_and_the_synchronising_but_not_the_device(seconds, share, host, metrics):
    then = rounds(*[seconds] * 3, host_share=share)
    assert judged(rounds(*[1.3 * seconds] * 6, host=host), then).metrics == metrics


def test_a_rise_stays_in_doubt_if_the_host_slows_while_it_is_confirmed():
    cost = judged(rounds(1.6, 1.6, 1.6) + rounds(1.6, 1.6, 1.6, host=2))
    assert (cost.changed, cost.unconfirmed) == (False, ["time"])
    report = Report(results=[Result(id="slow", verdict="pass", cost=cost)])
    assert "cost may have changed, but that is not confirmed: slow" in closing_lines(report, Path())
    assert "Cost in doubt" in render_summary(report)
    assert not judged(rounds(1.6, 1.6, 1.6, 1, 1, 1)).unconfirmed


def test_a_change_needs_significance():
    def spread(factor, count):
        return [Round(samples=[factor * 2.0**power for power in range(7)], yardstick=1)] * count

    cost = judged(spread(1.3, 6), spread(1, 3))
    assert (cost.time_ratio, cost.changed) == (pytest.approx(1.3), False)


def test_what_was_not_measured_again_is_only_suspected():
    cost = judged(rounds(1.3, 1.3, 1.3))
    assert (cost.changed, cost.unconfirmed) == (False, ["time"])


@pytest.fixture
def past():
    return []


@pytest.fixture
def night(past):
    def measure(measured):
        result = Result(id="case", verdict="pass", imprints={"output": ""}, cost=cost_of(measured, 0))
        then = latest_figures(past).get("case")
        apply_movements(report := Report(results=[result.model_copy(update={"imprints": {}})]), past)
        past.insert(0, stored(report).model_copy(update={"imprints": {"case": result.imprints}}))
        cost = report.results[0].cost
        # A worker measures again by the same baseline that the report goes by.
        assert not then or held_against(then.cost, result.cost).metrics == cost.metrics
        return cost

    return measure


def test_a_doubt_about_time_outlasts_a_change_in_memory_which_is_told_once(night):
    night(rounds(1, 1, 1))
    assert night(rounds(*[1.5] * 6, host=1.7, peak=1300)).metrics == ["memory"]
    still = night(rounds(*[1.5] * 6, host=1.7, peak=1300))
    assert (still.metrics, still.unconfirmed) == ([], ["time"])
    assert night(rounds(*[1.5] * 6, peak=1300)).metrics == ["time"]
    assert not night(rounds(*[1.5] * 6, peak=1300)).changed


def test_a_night_in_doubt_serves_where_there_is_no_other(night, past):
    night(rounds(1, 1, 1))
    assert night(rounds(1.5, 1.5, 1.5, host=1.7)).unconfirmed == ["time"]
    del past[1:]
    assert night(rounds(*[3] * 6, peak=2000)).metrics == ["memory", "time"]


def test_a_rise_on_a_night_with_a_slow_host_is_reported_on_the_next(night, past):
    night(rounds(1, 1, 1))
    excused = night(rounds(1.5, 1.5, 1.5, host=1.7))
    assert (excused.changed, excused.unconfirmed) == (False, ["time"])
    assert latest_figures(past)["case"].cost.seconds < 1.1
    assert night(rounds(*[1.5] * 6)).metrics == ["time"]
    assert not night(rounds(1.5, 1.5, 1.5)).unconfirmed


def test_a_bisection_looks_for_the_greater_part_of_a_rise():
    gauge = Gauge("time")
    readings = (Reading(cost=cost_of(rounds(*[time] * 6), 0).model_dump()) for time in (1, 2, 1.2, 1.5, 0.4))
    passed = [gauge.read(reading, is_good_end=not place).passed for place, reading in enumerate(readings)]
    assert passed == [True, False, True, False, True]


@pytest.mark.parametrize(("hosts", "signature"), [([2, 2, 1], "time"), ([2, 2, 2], None)])
def test_a_bisection_measures_again_what_the_host_may_explain_and_never_calls_it_good(hosts, signature):
    measured = iter([rounds(1, 1, 1), *(rounds(*[1.5] * 6, host=host) for host in hosts)])
    tester = SimpleNamespace(run=lambda *_: Reading(cost=cost_of(next(measured), 0).model_dump()))
    journal = SimpleNamespace(replay=lambda _: None, save=lambda *_: None)
    rungs = [Rung(None, name, Existing(Path(sys.executable), {}), {}) for name in ("old", "new")]
    ladder = EnvironmentLadder(rungs, tester, journal, print, Gauge("time"))
    assert ladder.run(0, "same").passed
    reading = ladder.run(1, "same")
    assert (reading.passed, reading.signature) == (False, signature)


def test_growth_in_memory_is_found_against_the_last_night_that_measured(gpucompat, write_case, results, tmp_path):
    knob = tmp_path / "knob"
    write_case(HUNGRY.format(knob=str(knob)), name="hungry", gradient=False)

    def night(mebibytes, *words):
        knob.write_text(str(mebibytes))
        ended = gpucompat("run", "--candidate=cpu", "--out=out", "--history=past", "--fail-on=cost", *words)
        return ended, results()["hungry"]

    first = night(64, "--measure")[1]["cost"]
    assert (first["changed"], len(first["rounds"]), first["peak_bytes"] >> 20 in range(64, 80)) == (False, 3, True)
    assert night(64)[1]["cost"] is None
    ended, grown = night(90, "--measure")
    assert (ended.returncode, "memory" in grown["cost"]["metrics"], len(grown["cost"]["rounds"])) == (1, True, 6)
    assert grown["cost"]["memory_ratio"] == pytest.approx(1.38, abs=0.1)
    assert [each["cost_changed"] for each in grown["history"]["nights"]] == [False, False, True]
    assert "changed cost: hungry" in ended.stdout


@pytest.fixture(scope="module")
def measuring():
    with Engine(Options(candidate="cpu", measure=True)) as engine:
        yield lambda path: engine.run(load_one(str(path)), earlier=Figures())


@pytest.mark.parametrize(
    ("library", "is_right"), [("jax", lambda count: count < 20), ("torch", lambda count: count > 27)]
)
@pytest.mark.slow
def test_a_timed_call_takes_the_gradient_and_compiles_nothing(measuring, write_case, tmp_path, library, is_right):
    pytest.importorskip(library)
    log = tmp_path / "log"
    keys = {"compile": True} if library == "jax" else {}
    result = measuring(write_case(COUNTING[library].format(log=str(log)), library=library, **keys))
    assert result.cost.seconds > 0
    assert is_right(len(log.read_text().split()))


def test_a_timed_backward_pass_stays_on_the_calling_thread(measuring, write_case):
    pytest.importorskip("torch")
    code = """
        import torch

        def model(x):
            with open("log", "a") as log:
                print(torch.autograd.is_multithreading_enabled(), file=log)
            return x * x
        """
    path = write_case(code, library="torch")
    assert measuring(path).cost
    judged_then_timed = [said for said, _ in groupby((path.parent / "log").read_text().split())]
    assert judged_then_timed == ["True", "False"]


def test_what_loading_takes_is_no_part_of_the_peak(measuring, write_case):
    code = "import numpy\nnumpy.ones(200 << 20, 'u1')\ndef model(x):\n    return x * numpy.ones(40 << 20, 'u1')[-1]"
    assert measuring(write_case(code, gradient=False)).cost.peak_bytes >> 20 in range(36, 56)


def test_no_other_case_is_at_work_while_one_is_timed(gpucompat, write_case, tmp_path):
    code = """
        import os

        def model(x):
            with open("log", "a") as log:
                print(os.getpid(), file=log)
            return x
        """
    write_case(code, gradient=False, matrix={"n": [1, 2, 3]})
    assert gpucompat("run", "--candidate=cpu", "--measure", "-n", "3").returncode == 0
    calls = (tmp_path / "cases" / "log").read_text().split()
    timed = {pid for pid, count in Counter(calls).items() if count >= 10}
    assert (len(timed), sum(pid in timed for pid, _ in groupby(calls))) == (9, 9)


def test_a_model_that_cannot_be_called_again_and_again_still_passes(measuring, write_case):
    code = "calls = []\ndef model(x):\n    calls.append(1)\n    assert len(calls) < 5, 'spent'\n    return x"
    result = measuring(write_case(code, gradient=False))
    assert (result.verdict, result.cost) == ("pass", None)
    assert "not_measured: it could not be called over and over: AssertionError: spent" in result.notes
