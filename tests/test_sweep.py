"""`gpucompat sweep`, end to end. A small catalogue with planted faults stands in for PyTorch's."""

import json
import math
import os
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from harness.comparison.dtypes import narrow, widen
from harness.judge.result import Failure, Result
from harness.report.merge import merge
from harness.report.record import Report, Shard, Sweep
from harness.sweep.known import bundled_note, documented_for, plain_form
from harness.sweep.library import LibrarySweep
from harness.sweep.plan import Plan
from harness.words import UnableError
from harness.worker.sweep.edges import CHOICES, MOST_ELEMENTS_OF_AN_INPUT, Edge, edge_for, resized, with_values
from harness.worker.sweep.order import shares_for

# In the engine's servers, it plants the faults and takes the catalogue's place.
SITE = """
import os, sys, types, warnings
if "GPUCOMPAT_MACHINE_CACHE" in os.environ:
    import torch
    warnings.simplefilter("ignore")
    planted = torch.library.Library("aten", "IMPL")

    def plant(operator, spoil):
        sound = torch.library.get_kernel("aten::" + operator, "CPU")
        def kernel(keys, x):
            result = sound.call_boxed(keys, x)
            return result if x.dtype == torch.float64 else spoil(result, x)
        planted.impl(operator, kernel, "CPU", with_keyset=True, allow_override=True)

    plant("erf", lambda result, x: result * 1.01 if x.numel() > 12 else result)
    plant("erfc", lambda result, x: os.abort() if x.numel() == 1 else result)

    def prepare(backend, operator, edge):
        if edge.dtype not in ("float32", "float16") or edge.compiled or operator == "never":
            return None
        x = torch.randn({"odd": 37, "one": 1}.get(edge.size, 3), dtype=getattr(torch, edge.dtype))
        return getattr(x, operator)

    def watching(backend, checker):
        from harness.worker.watch.torch import watching
        return watching(checker)

    catalogue = types.ModuleType("catalogue")
    vars(catalogue).update(prepare=prepare, watching=watching, FILL_FREED_MEMORY="")
    catalogue.operators = lambda: ["erf", "erfc", "sin", "cos", "never"]
    sys.modules["gpucompat.worker.sweep.torch"] = catalogue
    sys.modules["torch.testing._internal.common_methods_invocations"] = catalogue
"""
TAIL = """
def model(x, w, target):
    y = x * w
    if target.role == "candidate" and x.shape[1] % 16:
        y[:, -1] = 0
    return y
"""


@pytest.fixture
def sweep(gpucompat, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(SITE)
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), os.environ["PYTHONPATH"]])}
    return lambda *words: gpucompat("sweep", "--library", "torch", "--candidate", "cpu", *words, env=env)


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def test_findings_are_confirmed_shrunk_and_written_and_a_crash_costs_one_trial(sweep, results, tmp_path):
    ended = sweep("--budget", 3, "--out", "out")
    found = {name: (r["verdict"], r["failure"]["mode"]) for name, r in results().items()}
    assert (ended.returncode, found) == (
        1,
        {"aten.erf values": ("fail", "wrong_result"), "aten.erfc crash": ("fail", "crash")},
    ), ended.stdout
    assert results()["aten.erfc crash"]["again"] == "gpucompat sweep --library torch --candidate cpu --budget 3"
    result = results()["aten.erf values"]
    assert "size: odd" in result["title"]
    assert yaml.safe_load((tmp_path / result["path"]).read_text())["inputs"]["x0"]["shape"] == [13]
    assert (tmp_path / "out" / result["script"]).exists()
    covered = report_in(tmp_path / "out")["sweep"]
    assert [name for name, checks in covered["operators"].items() if not checks] == ["never"]
    assert covered["checks"] == sum(covered["operators"].values()) > covered["variations"]["size: odd"] > 0
    assert "not reached: never" in ended.stdout


@pytest.mark.slow
def test_shards_share_the_operators_and_a_clean_one_passes(sweep, results, tmp_path):
    ended = sweep("--budget", 0.3, "--op", "sin", "--op", "cos", "--shard", "1/2", "-n", 2, "--out", "out")
    assert (ended.returncode, results()["sweep"]["verdict"]) == (0, "pass"), ended.stdout
    assert list(report_in(tmp_path / "out")["sweep"]["operators"]) == ["sin"]
    assert "torch" in report_in(tmp_path / "out")["environment"]["packages"]


@pytest.mark.slow
def test_a_filter_that_matches_nothing_names_what_would(sweep):
    ended = sweep("--op", "sine")
    assert ended.returncode == 2
    assert "--op sine matches none of torch's 5 operators; they have names such as sin" in ended.stderr


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--op", "sin"], 2, "--op needs one --library"),
        (["--library", "script"], 2, "script has no catalogue"),
        (["--budget", "0"], 2, "more than 0 seconds"),
        (["case.yaml", "--library", "jax"], 2, "not both"),
        (["--library", "torch"], 3, "there is no GPU here"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(gpucompat, words, code, said):
    ended = gpucompat("sweep", *words)
    assert (ended.returncode, said in ended.stderr) == (code, True), ended.stderr


def test_a_catalogue_that_is_not_installed_names_the_extra():
    engine = SimpleNamespace(device="cpu", versions=lambda case, names: {"torch": "2.11.0", "expecttest": None})
    with pytest.raises(UnableError, match=r"needs expecttest: pip install 'gpucompat\[sweep\]'"):
        LibrarySweep(engine, Plan(libraries=["torch"], budget=1)).take_turn()
    haul = LibrarySweep(engine, Plan(libraries=["torch", "jax"], are_named=False, budget=1)).take_turn()
    assert (haul.notes[1], haul.coverage.checks) == ("jax is not installed, so it was not swept", 0)


@pytest.mark.slow
def test_a_case_that_is_right_at_its_own_sizes_is_caught_at_others(gpucompat, write_case, results):
    path = write_case(TAIL, name="tail", inputs={"x": {"shape": [16, 32]}, "w": {"shape": [32]}}, gradient=False)
    words = ("sweep", path, "--candidate", "cpu", "--shard", "1/5", "--budget", 2)
    assert gpucompat(*words, "--out", "out").returncode == 1
    assert {name: r["verdict"] for name, r in results().items()} == {"tail": "pass", "tail with size: odd": "fail"}
    assert gpucompat("run", "out/cases", "--candidate", "cpu").returncode == 1
    assert gpucompat(*words, "--baseline", "out", "--out", "again").returncode == 0
    assert results("again")["tail with size: odd"]["change"] == "still_failing"


def trials_of(operators, slot, slots, seconds):
    shares = shares_for(operators, slot, slots)
    while True:
        share = min(shares)
        yield share.operator, share.number
        shares[shares.index(share)] = share.after(Edge(), seconds.get(share.operator, 0.001))


@pytest.mark.parametrize("operators", [list("ab"), list("abcdef")])
def test_workers_reach_every_operator_before_any_is_repeated_and_share_no_trial(operators):
    workers = [trials_of(operators, slot, 3, {"a": 5}) for slot in range(3)]
    trials = [next(worker) for _ in range(8) for worker in workers]
    assert sorted(trials[: len(operators)]) == [(name, 0) for name in operators]
    assert len(set(trials)) == len(trials)


def test_a_slow_operator_gets_no_more_time_than_a_quick_one():
    counts = Counter(name for name, _ in islice(trials_of(list("abc"), 0, 1, {"a": 2}), 1005))
    assert counts == {"a": 6, "b": 500, "c": 499}


def test_a_seed_repeats_its_edges_and_they_cover_every_choice():
    edges = [edge_for(7, "add", number) for number in range(400)]
    assert edges == [edge_for(7, "add", number) for number in range(400)] != [edge_for(8, "add", n) for n in range(400)]
    assert edges[0].words == Edge().words == ["usual"]
    assert {axis: {getattr(edge, axis) for edge in edges} for axis in CHOICES} == {
        a: set(c) for a, c in CHOICES.items()
    }


@pytest.mark.parametrize("size", CHOICES["size"][1:])
def test_resized_arguments_mostly_still_fit_and_are_never_too_large(size):
    changed = [resized([(2, 3), (3, 4)], size, np.random.default_rng(seed)) for seed in range(40)]
    assert sum(left[1] == right[0] for left, right in changed) > 25
    assert max(math.prod(shape) for shapes in changed for shape in shapes) <= MOST_ELEMENTS_OF_AN_INPUT


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_special_values_are_special_in_their_own_type(dtype):
    def having(values):
        array = with_values(narrow(np.ones(200), dtype), values, np.random.default_rng(0))
        return widen(array)[widen(array) != 1]

    tiny = np.finfo("float32" if dtype == "bfloat16" else dtype).tiny
    assert np.isnan(having("nan")).all() and set(np.signbit(having("nan"))) == {True, False}
    assert set(np.signbit(having("zeros"))) == {True, False}
    assert ((abs(having("denormal")) > 0) & (abs(having("denormal")) < tiny)).all()
    assert np.isfinite(having("limits")).all() and having("limits").max() > 6e4


def failure(operation, **fields):
    tags = {"mode": "wrong_result", "library": "torch", "component": "array", "role": "candidate", "device": "gpu"}
    return Failure(**{**tags, **fields}, phase="gradient", message="", signature="s", operation=operation)


def test_what_a_bundled_case_holds_is_known():
    assert "avg-pool-channels-last" in bundled_note(failure("aten.avg_pool2d_backward", symptom="values"))
    assert bundled_note(failure("aten.avg_pool2d_backward", mode="device_fault")) is None
    assert bundled_note(failure("aten.erf", symptom="values")) is None


def test_a_method_or_a_form_in_place_is_its_function():
    assert "cupy-clip-nan-bound" in bundled_note(failure("cupy.ndarray.clip", library="cupy", symptom="nonfinite"))
    assert "torch-hardsigmoid-float64" in bundled_note(failure("aten.hardsigmoid_", symptom="values"))
    assert plain_form("cupy.ndarray.__mod__") == "cupy.ndarray.__mod__"


@pytest.mark.parametrize("library", ["torch", "jax", "cupy"])
def test_each_documented_difference_has_a_reference_and_real_edges(library):
    words = {"compiled", "usual", *(f"{axis}: {choice}" for axis, choices in CHOICES.items() for choice in choices)}
    entries = documented_for(library)
    assert entries
    assert all(entry.reference.startswith("https://") and set(entry.edges) <= words for entry in entries)


def test_shards_merge_their_coverage_and_a_fault_that_both_met():
    reports = [
        Report(
            shard=Shard(index=index, count=2),
            sweep=Sweep(checks=3, operators={name: 3}, variations={"usual": 3}),
            results=[Result(id="aten.erf values", verdict=verdict)],
        )
        for index, name, verdict in [(1, "erf", "unverified"), (2, "gelu", "fail")]
    ]
    merged = merge(reports)
    assert (merged.sweep.checks, merged.sweep.operators, merged.sweep.variations) == (
        6,
        {"erf": 3, "gelu": 3},
        {"usual": 6},
    )
    assert [result.verdict for result in merged.results] == ["fail"]
