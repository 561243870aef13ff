"""`gpucompat bisect --pythons`, over virtual environments that are made here."""

import importlib.util
import json
import re
import shlex
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from harness.case.loader import load_one
from harness.debug.bisect.answer import Answer
from harness.debug.bisect.bisection import bisect
from harness.debug.bisect.question import Question
from harness.debug.bisect.render import render
from harness.envs.existing import Existing
from tests.wheels import gpucompat, make_wheel

CALL = """
import os, toy
with open(os.environ["CALLS"], "a") as calls:
    print(toy.NAME, file=calls)
if toy.RAISES:
    raise TypeError("no longer accepted")
if os.environ.get("SAVE"):
    import numpy
    numpy.save(os.environ["GPUCOMPAT_OUT"] + "/output.npy", toy.VALUE)
"""


@pytest.fixture
def environment(tmp_path):
    """Makes one, or installs into it again. A script's workers have no library to import, and so start soonest."""
    (tmp_path / "call.py").write_text(CALL)
    (tmp_path / "case.yaml").write_text(
        f"library: script\ncommand: [python, call.py]\nenv: {{CALLS: '{tmp_path / 'calls'}'}}"
    )

    def make(name, version="1.0", raises=False, value=1.0, numpy=True):
        venv.create(tmp_path / name, symlinks=True)
        (site,) = (tmp_path / name).glob("lib/*/site-packages")
        shutil.rmtree(site)
        code = f"NAME, RAISES, VALUE = {name!r}, {raises}, {value}"
        with zipfile.ZipFile(make_wheel(tmp_path / "wheels", "toy", version, code)) as wheel:
            wheel.extractall(site)
        for source in Path(importlib.util.find_spec("numpy").origin).parents[1].glob("numpy*") if numpy else ():
            (site / source.name).symlink_to(source)
        return name

    return make


def search(folder, *pythons, **variables):
    options = ["--candidate", "cpu", "--confidence", "0.5", "--json"]
    done = gpucompat("bisect", "case.yaml", "--pythons", *pythons, *options, folder=folder, **variables)
    assert done.returncode == 0, done
    return json.loads(done.stdout)


@pytest.mark.slow
def test_the_given_order_is_searched_and_the_commands_show_each_side(tmp_path, environment):
    # Neither the names nor the versions sort into this order.
    pythons = [
        environment("z", "3.0"),
        environment("no numpy", numpy=False),
        environment("it's good", "4.0"),
        environment("b", "1.0", raises=True) + "/bin/python",
        environment("a", "2.0", raises=True),
    ]
    (site,) = tmp_path.glob("b/lib/*/site-packages")
    for number in range(20):
        with zipfile.ZipFile(make_wheel(tmp_path / "wheels", f"other{number}", "1")) as wheel:
            wheel.extractall(site)
    answer = search(tmp_path, *pythons)
    assert [answer[key] for key in ("status", "package", "good", "bad")] == ["found", None, "it's good", "b/bin/python"]
    assert len(answer["also_changed"]) == 21
    assert re.search(r"changed: toy 4.0 -> 1.0, other0 absent -> 1, .* and 9 more", render(Answer(**answer)))
    commands = [shlex.split(answer["commands"][side])[1:] for side in ("good", "bad")]
    assert [gpucompat(*command, "--repeat", "1", folder=tmp_path).returncode for command in commands] == [0, 1]
    assert not (tmp_path / "cache/envs").exists()


def test_a_silent_change_between_two_builds_of_one_version(tmp_path, environment):
    answer = search(tmp_path, environment("old"), environment("new", value=2.0), SAVE="1")
    assert (answer["reference"], answer["also_changed"]) == ("good", {})
    assert "same version of every package" in answer["notes"][0]
    assert "bisect case.yaml --pythons old new --reference good" in answer["commands"]["compare"]


@pytest.mark.slow
def test_a_search_resumes_but_forgets_the_runs_of_an_environment_that_has_changed(tmp_path, environment, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUCOMPAT_CACHE", str(tmp_path / "cache"))
    pythons = (environment("a"), environment("b"), environment("c", numpy=False), environment("d", raises=True))
    question = Question(load_one("case.yaml"), "case.yaml", candidate="cpu", confidence=0.5, pythons=pythons)

    def interrupt(line):
        if line.startswith("  b: passes"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bisect(question, interrupt)
    (tmp_path / "calls").unlink()
    environment("b", raises=True)
    answer = bisect(question, lambda line: None)
    assert (answer.status, answer.good, answer.bad, answer.skipped) == ("found", "a", "b", ["c"])
    assert "No module named 'numpy'" in next(step.reason for step in answer.steps if step.version == "c")
    assert "d" not in (tmp_path / "calls").read_text()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("case.yaml --pythons a", 2, "two or more environments"),
        ("--pythons a b case.yaml", 2, "name the case first"),
        ("case.yaml a b", 2, "Environments follow --pythons"),
        ("case.yaml --pythons a missing b", 2, "missing is neither an interpreter"),
        ("case.yaml --pythons a b ./a/bin/python", 2, "twice"),
        ("case.yaml --pythons a b --with toy --good 1.0", 2, "leave out --good, --with"),
        ("case.yaml --pythons a b", 3, "No module named 'numpy'"),
        ("case.yaml --pythons true b", 3, "does not answer as Python"),
    ],
)
def test_mistakes_are_named(tmp_path, environment, words, status, message):
    environment("a", numpy=False)
    environment("b")
    done = gpucompat("bisect", *words.split(), "--candidate", "cpu", folder=tmp_path)
    assert (done.returncode, done.stdout, message in done.stderr) == (status, "", True), done


def test_packages_without_a_record_of_their_files_are_listed(tmp_path):
    for name, file in (("Deb_Lib-1.0.dist-info", "METADATA"), ("egg-2.0.egg-info", "PKG-INFO")):
        (tmp_path / name).mkdir()
        (tmp_path / name / file).write_text("Name: {}\nVersion: {}\n".format(*Path(name).stem.split("-")))
    (tmp_path / "broken-1.0.dist-info").mkdir()
    versions = Existing(Path(sys.executable), {"PYTHONPATH": str(tmp_path)}).contents().versions
    assert (versions["deb-lib"], versions["egg"], "numpy" in versions) == ("1.0", "2.0", True)
