import pytest

from tests.planted import RAISES, WRONG, on_attempts

PLUGIN = ["-p", "harness.plugin", "-p", "no:cacheprovider"]
CPU = ["--gpucompat-candidate", "cpu", "--gpucompat-out", "out"]


@pytest.fixture
def run_pytest(gpucompat):
    return lambda *arguments, **options: gpucompat(*PLUGIN, *arguments, module="pytest", **options)


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_each_verdict_has_its_pytest_outcome(write_case, run_pytest, results, tmp_path, workers):
    expect = {"mode": "bad_param", "device": "cpu"}
    write_case(name="pass")
    write_case(WRONG, name="fail")
    write_case(on_attempts(tmp_path / "count", [1], "1 / 0"), name="flaky", gradient=False)
    write_case(RAISES, name="known", expect=expect)
    write_case(name="fixed", expect=expect)
    write_case("def model(x):\n    return x[:0]", name="unverified", gradient=False)
    write_case(name="skip", todo="later")
    write_case(name="invalid", library="nothing")
    ended = run_pytest("cases", *CPU, *workers)
    assert ended.returncode == 1
    assert "2 failed, 1 passed, 2 skipped, 1 xfailed, 1 xpassed, 1 error in" in ended.stdout, ended.stdout
    assert "again:   gpucompat run cases/fail.yaml" in ended.stdout
    assert len(results()) == 8
    assert [name for name, result in results().items() if result["verdict"] != name] == []


def test_a_project_without_cases_is_left_alone(run_pytest, tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "fixture.yaml").write_text("inputs: [1]\nexpected: 2\n")
    (tmp_path / "compose.yml").write_text("command: up\n")
    (tmp_path / "test_own.py").write_text("import sys\ndef test_light():\n    assert 'pydantic' not in sys.modules")
    for workers in ([], ["-n", "2"]):
        assert "1 passed in" in run_pytest(*workers).stdout
    assert not (tmp_path / "reports").exists()


def test_a_broken_file_among_cases_is_reported(write_case, run_pytest, tmp_path):
    write_case(name="good")
    (tmp_path / "cases" / "broken.yaml").write_text("]")
    assert "1 skipped, 1 error in" in run_pytest().stdout


def test_the_pytest_process_imports_no_gpu_library(write_case, run_pytest, tmp_path):
    write_case(library="jax")
    (tmp_path / "test_z.py").write_text(
        "import sys\ndef test_z():\n    assert not {'jax', 'torch', 'cupy'} & set(sys.modules)"
    )
    assert "2 passed in" in run_pytest("cases", "test_z.py", *CPU).stdout


def test_selection_by_pytest_and_by_the_plugin(write_case, run_pytest, results):
    for name in "abcd":
        write_case(name=f"net-{name}", tags=["late"] * (name > "a"))
    assert run_pytest("cases", *CPU, "-k", "late", "--gpucompat-shard", "1/2", "-n", "2").returncode == 0
    assert list(results()) == ["net-b", "net-d"]
    assert run_pytest("cases", *CPU, "--gpucompat-shard", "9/9").returncode == 0
    assert run_pytest("cases", "--gpucompat-candidate", "gpu").returncode == 3


def test_fail_on_speaks_for_the_cases_alone(write_case, run_pytest, tmp_path):
    write_case(RAISES)
    assert run_pytest(*CPU, "--gpucompat-fail-on", "flaky").returncode == 0
    (tmp_path / "test_own.py").write_text("def test_own():\n    assert False")
    assert run_pytest(*CPU, "--gpucompat-fail-on", "flaky").returncode == 1
