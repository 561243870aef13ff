import pytest

from tests.planted import codes, tags

# A kernel cache of the case's own making, in the folder that Triton would use. It logs what it finds.
CACHING = """
import os, pathlib

def model(x, target):
    if target.role == "candidate":
        entry = pathlib.Path(os.environ["TRITON_CACHE_DIR"], "kernel.bin")
        found = entry.read_text() if entry.exists() else "absent"
        with open("log", "a") as log:
            print(repr(found), file=log)
        entry.parent.mkdir(exist_ok=True)
        draft = entry.with_name(str(os.getpid()))
        draft.write_text("abcd")  # mends the cache, so that a careless retry would pass
        draft.replace(entry)
        assert found in ("absent", "abcd"), "device kernel image is invalid"
    return x
"""


@pytest.mark.parametrize(
    ("cache", "verdict", "found"),
    [
        ("cold", "pass", ["absent"] * 2),
        ("warm", "pass", ["absent", "abcd", "abcd"]),
        ("corrupt", "fail", ["absent", "ab", "ab", "ab"]),
        ({"state": "corrupt", "damage": "empty"}, "fail", ["absent", "", "", ""]),
    ],
)
def test_every_attempt_finds_the_cache_in_the_same_state(judge, tmp_path, cache, verdict, found):
    result = judge(CACHING, cache=cache, gradient=False, env={"TRITON_CACHE_DIR": str(tmp_path / "own")})
    assert (result.verdict, result.notes) == (verdict, [])
    assert (tmp_path / "cases" / "log").read_text().split() == list(map(repr, found))
    assert not (tmp_path / "own").exists()


def test_shared_writers_run_at_the_same_moment(judge):
    code = """
        import os, pathlib, time
        def model(x, target):
            if target.role == "candidate":
                folder = pathlib.Path(os.environ["CUPY_CACHE_DIR"])
                folder.mkdir(exist_ok=True)
                (folder / str(os.getpid())).write_text("entry")
                while len(list(folder.iterdir())) < 3:
                    time.sleep(0.01)
            return x
    """
    result = judge(code, cache="shared", gradient=False, timeout=20)
    assert (result.verdict, [attempt.role for attempt in result.attempts].count("candidate")) == ("pass", 4)


@pytest.mark.parametrize("cache", ["warm", {"state": "corrupt", "files": "*.cubin"}])
def test_a_case_that_filled_no_cache_says_so(judge, cache):
    code = CACHING if isinstance(cache, dict) else "def model(x):\n    return x"
    assert codes(judge(code, cache=cache, gradient=False)) == {"cache_empty"}


def test_a_case_that_always_fails_is_no_flake_under_a_cache(judge):
    assert tags(judge("def model(x):\n    return x[99]", cache="corrupt"))[:3] == (
        "fail",
        "exception",
        "both",
    )


def test_jax_fills_its_real_cache_and_survives_the_damage(judge):
    result = judge(library="jax", compile=True, cache="corrupt")
    assert (result.verdict, result.notes) == ("pass", [])


def test_a_script_shares_the_bytecode_of_libraries_that_came_without_any(gpucompat, write_case, tmp_path):
    # No package is installed with bytecode for -OO.
    command = [
        "python",
        "-c",
        "import numpy, os; open('cached', 'w').write(os.path.realpath(numpy.__cached__, strict=True))",
    ]
    write_case("", library="script", command=command, env={"PYTHONOPTIMIZE": "2", "PYTHONPYCACHEPREFIX": ""})
    env = {"GPUCOMPAT_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    gpucompat("run", "--candidate", "cpu", env=env)
    assert (tmp_path / "cases" / "cached").read_text().startswith(str(tmp_path / "cache" / "machine" / "bytecode"))
