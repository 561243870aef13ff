"""explain, shrink and export on failures that only a real GPU has."""

import os
import subprocess
import sys
import time

import pytest

from harness.case.discovery import bundled_folder
from harness.case.loader import load_cases, load_one
from harness.case.strict_yaml import dump_yaml
from harness.debug.explain import explain
from harness.debug.explain.render import render
from harness.debug.export import attach
from harness.debug.shrink import shrink
from harness.engine.engine import Engine
from harness.engine.options import Options
from harness.judge.classify import classify

pytestmark = pytest.mark.gpu

CASES = bundled_folder()
KNOWN = [case for case in load_cases(CASES) if case.spec.expect]
POOLED_NETWORK = """\
import torch
from torch import nn


def build():
    return nn.Sequential(
        nn.Conv2d(4, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 4, 3, padding=1),
        nn.Tanh(),
        nn.AvgPool2d(3, stride=2, padding=1),
        nn.Conv2d(4, 8, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(128, 10),
    )


def model(module, x):
    return module(x.contiguous(memory_format=torch.channels_last))
"""


@pytest.fixture(scope="module")
def engine():
    slots = int(os.getenv("PYTEST_XDIST_WORKER_COUNT", "1"))
    with Engine(Options(candidate="gpu", repeat=1, slots=slots)) as engine:
        yield engine


def written(folder, **data):
    (folder / "case.yaml").write_text(dump_yaml(data))
    return load_one(str(folder / "case.yaml"))


def failing(engine, case):
    result = engine.run(case)
    assert result.failure, f"{case.id} does not fail: {result.verdict} {result.notes}"
    return result


def explained(engine, case):
    """The result, the switches that cure it, and all of it as text for an assertion's message."""
    result = failing(engine, case)
    explain(engine, case, result)
    print(told := render(result))
    return result, [e.switch for e in result.explanation.experiments if e.effect == "cures"], told


def test_explain_names_cudnn_for_the_second_derivative_of_an_lstm(engine):
    result, cures, told = explained(engine, load_one(f"{CASES}/ad_unsupported/lstm-second-derivative.yaml"))
    assert cures == ["cudnn"] and result.failure.component == "cudnn", told


def test_explain_names_the_layout_and_the_pooling_backward_in_a_network(engine, tmp_path):
    case = written(tmp_path, library="torch", inputs={"x": {"shape": [2, 4, 7, 7]}}, code=POOLED_NETWORK)
    result, cures, told = explained(engine, case)
    first = result.explanation.first_difference or ""
    assert first.startswith("backward of module.5 (AvgPool2d): avg_pool2d"), told
    assert "layout" in cures and "tf32" not in cures and result.failure.component == "array", told


def test_explain_names_tf32_for_a_float32_product(engine, tmp_path):
    case = written(
        tmp_path,
        library="jax",
        inputs={"a": {"shape": [256, 256]}, "b": {"shape": [256, 256]}},
        code="def model(a, b):\n    return a @ b\n",
        precision="float32",
        gradient=False,
    )
    result, cures, told = explained(engine, case)
    assert "tf32" in cures and result.failure.component in ("cublas", "xla"), told  # XLA may make its own kernel
    assert (result.explanation.first_difference or "").startswith("forward of dot_general"), told


def test_explain_runs_compute_sanitizer_on_a_device_fault(engine):
    result, _, told = explained(engine, load_one(f"{CASES}/device_fault/cupy-write-out-of-bounds.yaml"))
    report = result.explanation.sanitizer
    if "is not installed" in report or "Device not supported" in report:
        pytest.skip(report)
    assert "Invalid __global__ write" in report and "strided_copy" in report, told


def test_shrink_finds_the_shortest_sequence_that_cudnn_refuses(engine, tmp_path):
    text = (CASES / "unsupported_op/lstm-long-sequence.yaml").read_text()
    (tmp_path / "case.yaml").write_text(text.replace("[65536,", "[70000,"))
    case, told = load_one(str(tmp_path / "case.yaml")), []
    started = time.monotonic()
    found = shrink(engine, case, failing(engine, case), started + 120, told.append)
    print(f"{found.tries} tries in {time.monotonic() - started:.1f} s")
    assert (str(found.before), str(found.after)) == ("x [70000, 1, 2]", "x [65536, 1, 2]"), "\n".join(told)
    assert found.finished, "\n".join(told)


@pytest.mark.parametrize("case", KNOWN, ids=lambda case: case.id)
def test_exported_script_shows_a_known_failure(engine, tmp_path, case):
    result, files = engine.run(case), {}
    if result.failure is None:
        pytest.skip(f"it does not fail here: {result.verdict} {result.notes}")
    attach(engine, case, result, files)
    (tmp_path / "repro.py").write_bytes(files[result.script])
    ran = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True, timeout=180)
    failure, printed = result.failure, ran.stdout + ran.stderr
    if failure.mode == "wrong_result":
        shown = "must refuse" in ran.stdout or any(f"{name}: " in ran.stdout for name in failure.names)
    elif failure.mode == "crash":
        shown = "killed by" in printed
    else:
        first_line = failure.message.partition("\n")[0]
        shown = first_line in printed or "exception" != classify(printed, failure.library).mode == failure.mode
    told = f"the run saw {failure.mode}: {failure.message[:500]}\nthe script exited with {ran.returncode}:\n"
    assert ran.returncode != 0 and shown, told + printed[-3000:]
