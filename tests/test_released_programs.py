"""A program written against release 633a477 keeps working: its Python API, its flags and its backend interface."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import CaseError, assert_parity, compare, load_cases, run_case

RELEASED = Path(__file__).parent / "released"
CASES = RELEASED / "project" / "cases"
FLAGS = json.loads((RELEASED / "flags.json").read_text())
STORED = {result["id"]: result for result in json.loads((RELEASED / "report" / "report.json").read_text())["results"]}
(STORED_DIFF,) = STORED["wrong-output"]["diffs"]


def assert_has_fields(found, stored):
    """Each field of the stored record is an attribute, and a key of `model_dump()`."""
    assert [name for name in stored if not hasattr(found, name)] == []
    assert stored.keys() - found.model_dump().keys() == set()


def test_the_public_names():
    assert {"CaseError", "assert_parity", "compare", "load_cases", "run_case"} <= set(harness.__all__)
    assert isinstance(harness.__version__, str)


def test_load_cases(tmp_path):
    cases = load_cases(path=str(CASES / "matrix.yaml"))
    assert (len(cases), cases[0].id, cases[0].path) == (4, "matrix[n=2]", CASES / "matrix.yaml")
    (tmp_path / "wrong.yaml").write_text("library: cupy\nsede: 1\ncode: 'def model(): pass'\n")
    with pytest.raises(CaseError, match=r"wrong\.yaml:2: sede"):
        load_cases(tmp_path)


def test_run_case():
    (case,), stored = load_cases(CASES / "wrong-gradient.yaml"), STORED["wrong-gradient"]
    result = run_case(case=case, candidate="cpu", repeat=2, python=sys.executable)
    assert (result.verdict, result.failure.mode, result.failure.phase) == ("fail", "wrong_result", "gradient")
    assert (result.flakiness.runs, result.flakiness.failures) == (2, 2)
    assert {diff.name: diff.ok for diff in result.diffs} == {"output": True, "grad.x": False}
    assert "gradient_checked" in result.notes and all(isinstance(note, str) for note in result.notes)
    assert_has_fields(result, stored)
    assert_has_fields(result.failure, stored["failure"])
    assert_has_fields(result.flakiness, stored["flakiness"])
    assert_has_fields(result.diffs[0], STORED_DIFF)
    assert_has_fields(result.attempts[0], stored["attempts"][0])
    assert json.loads(result.model_dump_json())["notes"] == result.notes


def test_compare():
    exact = np.linspace(1, 2, 100)
    reference = exact.astype(np.float32)
    same = compare(reference, reference * np.float32(1 + 1e-7), exact=exact, nudged=exact * (1 + 1e-7))
    assert (same.ok, same.checked, bool(same)) == (True, True, True)

    wrong = reference.copy()
    wrong[7] = 5
    differing = compare(reference={"a": [reference]}, candidate={"a": [wrong]})
    assert (differing.ok, bool(differing)) == (False, False)
    (diff,) = differing.diffs
    assert_has_fields(diff, STORED_DIFF)
    expected = {"name": "output.a.0", "ok": False, "dtype": "float32", "shape": [100], "index": [7], "candidate": 5}
    assert {name: getattr(diff, name) for name in expected} == expected
    assert {name: diff.model_dump()[name] for name in expected} == expected

    nothing = np.full(3, np.nan, np.float32)
    assert not compare(nothing, nothing).checked


def test_the_notes_of_a_comparison_are_strings():
    exact = np.linspace(1, 2, 100)
    reference, candidate = ((exact * factor).astype(np.float32) for factor in (1.01, 0.99))
    notes = compare(reference, candidate, exact=exact).notes
    assert notes and all(isinstance(note, str) for note in notes)
    assert json.loads(json.dumps(notes)) == notes


def test_assert_parity():
    x = np.arange(4, dtype=np.float32)
    result = assert_parity(lambda x, y: x * y, x, x + 1, library="cupy", candidate="cpu", gradient=False, seed=1)
    assert (result.verdict, [diff.name for diff in result.diffs]) == ("pass", ["output"])
    with pytest.raises(AssertionError, match="CUDNN_STATUS_BAD_PARAM"):

        def broken(x):
            raise RuntimeError("CUDNN_STATUS_BAD_PARAM")

        assert_parity(broken, x, library="cupy", candidate="cpu")


@pytest.mark.parametrize("command", FLAGS["commands"])
def test_a_command_takes_its_flags(gpucompat, command):
    flags = FLAGS["commands"][command]
    # All flags are parsed before --help ends the command, so an alias that the help hides counts too.
    words = [word for flag, kind in flags.items() for word in ([flag] if kind == "switch" else [flag, "-1"])]
    ended = gpucompat(command, *words, "--help")
    assert (ended.returncode, ended.stdout.split()[:1]) == (0, ["Usage:"]), ended.stderr
    choices = [choice for kind in flags.values() if "|" in kind for choice in kind.split("|")]
    assert [choice for choice in choices if choice not in ended.stdout] == []


@pytest.mark.parametrize("flag", FLAGS["gpucompat"])
def test_the_program_takes_its_own_flags(gpucompat, flag):
    assert gpucompat(flag).returncode == 0


def test_pytest_takes_its_options(pytestconfig):
    absent = object()
    assert [name for name in FLAGS["pytest"] if pytestconfig.getoption(name, absent) is absent] == []


TINY_MODEL = """
    def build(x):
        return {"w": x * 2}

    def model(x, module, target):
        return x * module["w"] * (FAULT if target.role == "candidate" else 1)
"""


def test_a_backend_from_another_package(write_case, gpucompat, results, tmp_path):
    shutil.copy(RELEASED / "tiny_backend.py", tmp_path)
    (info := tmp_path / "tiny-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tiny\nVersion: 1\n")
    points = [f"{name.lower()} = tiny_backend:{name}" for name in ("Duck", "Derived", "Misplaced")]
    (info / "entry_points.txt").write_text("\n".join(["[gpucompat.backends]", *points]))
    healthy, faulty = (TINY_MODEL.replace("FAULT", factor) for factor in ("1", "1.5"))
    for library in ("duck", "derived"):
        write_case(healthy, name=f"{library}-reverse", library=library, gradient={"check": True})
        write_case(healthy, name=f"{library}-forward", library=library, gradient={"mode": "forward"})
        write_case(faulty, name=f"{library}-fault", library=library)
    write_case(healthy, name="misplaced", library="misplaced")

    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    ended = gpucompat("run", "--candidate", "cpu", "--out", "out", env={"PYTHONPATH": path})
    assert ended.returncode == 1, ended.stdout + ended.stderr

    def outcome(name):
        result = results()[name]
        return result["verdict"], (result["failure"] or {}).get("mode"), {diff["name"] for diff in result["diffs"]}

    for library in ("duck", "derived"):
        assert outcome(f"{library}-reverse") == ("pass", None, {"output", "grad.x", "grad.module.w"}), ended.stdout
        assert outcome(f"{library}-forward") == ("pass", None, {"output", "grad.x", "grad.module"}), ended.stdout
        assert outcome(f"{library}-fault")[:2] == ("fail", "wrong_result"), ended.stdout
    assert outcome("misplaced")[:2] == ("fail", "environment"), ended.stdout
