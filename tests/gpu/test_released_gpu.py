"""The bundled cases give the verdicts and signatures that release 633a477 recorded."""

import json
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

import harness
from harness.case.discovery import bundled_folder
from harness.engine.engine import Engine
from harness.engine.options import Options

pytestmark = pytest.mark.gpu

RECORDED = json.loads((Path(__file__).parents[1] / "released/bundled.json").read_text())


@pytest.fixture(scope="module")
def engine():
    here = {canonicalize_name(found.name): found.version.partition("+")[0] for found in distributions()}
    if others := [f"{name} {version}" for name, version in RECORDED["packages"].items() if here.get(name) != version]:
        pytest.skip(f"the verdicts were recorded with {', '.join(others)}")
    with Engine(Options(candidate="gpu")) as engine:
        yield engine


@pytest.fixture(scope="module")
def cases():
    return {case.id: case for case in harness.load_cases(bundled_folder())}


@pytest.mark.parametrize("recorded", RECORDED["results"], ids=lambda recorded: recorded["id"])
def test_a_bundled_case_keeps_its_verdict(engine, cases, recorded):
    case = cases[recorded["id"]]
    result = engine.run(case)
    allowed = [(recorded["verdict"], recorded["signature"])]
    if any(expect.flaky for expect in case.spec.expect):
        allowed.append(("pass", None))
    assert (result.verdict, result.failure and (result.failure.unrefined or result.failure).signature) in allowed, (
        result
    )
