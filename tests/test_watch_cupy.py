"""Unchanged CuPy programs under watch: on a stand-in over NumPy, and on the real package as far as needs no array."""

import os
import shutil
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness.worker.watch.log import Reader, kept_arrays
from harness.worker.watch.process import variables_for

# Prints the name of each call that is checked, and makes "too large" small.
SPY = """\
import sys, cupy as cp, numpy as np
if live := getattr(sys.modules.get("_gpucompat.worker.watch.checker"), "LiveChecker", None):
    live.most_elements, check = 4096, live.check
    live.check = lambda self, call: print(call.operation, file=sys.stderr) or check(self, call)
"""
FIRST_LINE = SPY.count("\n") + 1


@pytest.fixture
def stand_in(tmp_path):
    for package in ("cupy", "cupyx/scipy"):
        (tmp_path / package).mkdir(parents=True)
    (tmp_path / "cupyx/__init__.py").touch()
    shutil.copy(Path(__file__).with_name("stand_in_cupy.py"), tmp_path / "cupy/__init__.py")
    (tmp_path / "cupyx/scipy/ndimage.py").write_text(
        "import cupy\ncupy.module(__name__, 'scipy.ndimage', 'gaussian_filter')"
    )


@pytest.fixture
def run(tmp_path):
    def run(code, faults="", watched=True, top=SPY):
        logs = tmp_path / "logs"
        shutil.rmtree(logs, ignore_errors=True)
        logs.mkdir()
        (tmp_path / "program.py").write_text(top + textwrap.dedent(code).lstrip("\n"))
        env = {
            **os.environ,
            "FAULTS": faults,
            "CUDA_VISIBLE_DEVICES": "",
            "OPENBLAS_NUM_THREADS": "1",
            **(variables_for(str(logs), "cpu", os.environ) if watched else {}),
        }
        ended = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, env=env, capture_output=True, text=True)
        events = Reader(logs).new_events()

        def of(kind):
            return [event for event in events if event["kind"] == kind]

        return SimpleNamespace(
            **vars(ended),
            of=of,
            checked=ended.stderr.split(),
            unchecked={event["operation"] for event in of("unchecked")},
            crashes=list(Reader(logs).crashes()),
        )

    return run


def test_every_way_to_call_is_seen_and_the_program_is_unchanged(stand_in, run):
    code = """
    import pickle, threading
    from cupy import exp
    print(cp.cuda.__dict__["waits"])
    cp.random.seed(1)
    x = cp.random.rand(4, 4)
    y = exp(x) @ x.T
    y += 1
    y[y > 4] = 0
    cp.add.at(y, (0, 0), 1)
    from cupyx.scipy.ndimage import gaussian_filter
    print(cp.add.reduce(y), y.astype("f4"), np.cos(x), np.where(x < 0.5, x, y), cp.mean(x), gaussian_filter(x, 1))
    print(cp.linalg.solve(x, y), cp.fft.fft(x), cp.Interpolator()(x), cp.random.rand(2), np.random.rand())
    thread = threading.Thread(target=cp.sqrt, args=[x])
    thread.start(), thread.join()
    print(cp.add, isinstance(cp.add, cp.ufunc), cp.abs is cp.absolute, type(y), cp.sum.__name__, type(cp.sum))
    print(pickle.loads(pickle.dumps(cp.sum)) is cp.sum, pickle.loads(pickle.dumps(cp.add)), type(cp.RawKernel()))
    """
    plain, watched = run(code, watched=False), run(code)
    assert (watched.returncode, watched.stdout) == (0, plain.stdout), watched.stderr
    names = """exp matmul add greater ndarray.__setitem__ add.at add.reduce ndarray.astype cos less where mean
        linalg.solve fft.fft sqrt"""
    assert set(watched.checked) == {"cupyx.scipy.ndimage.gaussian_filter", *(f"cupy.{n}" for n in names.split())}
    assert watched.unchecked == {"cupy.random.rand", "cupy.RawKernel", "cupy.Interpolator"}
    assert watched.of("finding") == watched.of("nonfinite") == []


def test_repeats_are_sampled_and_nothing_waits_during_a_capture(stand_in, run):
    watched = run("""
    x = cp.ones(3)
    for step in range(64):
        x * step
    stream = cp.cuda.Stream()
    stream.begin_capture()
    before = cp.cuda.waits
    for step in range(1100):
        cp.log(-x)
    print(cp.cuda.waits - before)
    stream.end_capture()
    cp.exp(x)
    """)
    assert watched.stdout == "0\n"
    assert watched.checked == ["cupy.ones", *["cupy.multiply"] * 7, "cupy.exp"]
    assert (watched.unchecked, watched.of("nonfinite")) == ({"CUDA graphs"}, [])


def test_wrong_calls_are_found_whole_or_by_a_slice_and_their_cases_repeat_them(stand_in, run, tmp_path):
    code = """
    x = cp.linspace(-2, 2, 12).reshape(3, 4)
    cp.clip(x, cp.array([0, cp.nan, 0, 0]), 1.0)
    cp.cumsum(x, out=cp.zeros((3, 4), order="F"))
    large = cp.ones((100, 1)) * cp.linspace(0, 1, 200)
    large *= large
    large.sum()
    """
    healthy = run(code)
    assert (healthy.of("finding"), healthy.unchecked) == ([], {"cupy.ndarray.sum"})
    assert healthy.checked.count("cupy.multiply") == 2
    found = run(code.replace("large = ", "cp.tanh(cp.ones((100, 200)))\n    large = "), "clip cumsum tail")
    clip, cumsum, tanh = found.of("finding")
    assert [(f["operation"], f["line"] - FIRST_LINE, f["symptom"]) for f in (clip, cumsum, tanh)] == [
        ("cupy.clip", 1, "nonfinite"),
        ("cupy.cumsum", 2, "values"),
        ("cupy.tanh", 3, "values"),
    ]
    assert (tanh["seeded"]["x0"]["shape"], tanh["arrays"], all(tanh["repeats"])) == ([100, 200], None, True)
    for finding in (clip, cumsum):
        np.savez(tmp_path / f"{finding['operation']}.npz", **kept_arrays(finding["arrays"]))
    cases = "".join(
        f"{finding['code']}\ninputs = np.load('{finding['operation']}.npz')\n"
        "ours = model(**{name: cp.array(x) for name, x in inputs.items()}, xp=cp).get()\n"
        "print(np.array_equal(ours, model(**inputs, xp=np), equal_nan=True))\n"
        for finding in (clip, cumsum)
    )
    with_and_without = run(f"{cases}cp.FAULTS.clear()\n{cases}", "clip cumsum", watched=False)
    assert with_and_without.stdout.split() == ["False", "False", "True", "True"]


def test_the_first_nan_is_traced_to_its_call(stand_in, run):
    stories = {
        "y = cp.log(x - 9); y * 2": ("NaN", "cupy.log", "same"),
        "y = cp.ones((300, 300)); cp.log(y - 1)": ("infinity", "cupy.log", "same"),
        "cp.exp(x + 6)": ("NaN", "cupy.exp", "differs"),
        "y = cp.zeros(3); y /= 0.0": ("NaN", "cupy.divide", "same"),
        # What a kernel of the program's own wrote is not put down to the call that made the array.
        "y = x * 2; cp.RawKernel()(y, cp.nan); cp.sin(y)": ("NaN", "cupy.sin", "input"),
    }
    code = f"""
    import gc
    (checker,) = [each for each in gc.get_objects() if type(each) is live]
    for story in {list(stories)}:
        checker.begin()
        x = cp.ones(3)
        for _ in range(4):  # so that the fifth is not checked as it runs
            cp.exp(cp.log(x))
        exec(story)
        checker.on_pause[0]()
    """
    watched = run(code, "late-nan")
    assert [(e["what"], e["operation"], e["cpu"]) for e in watched.of("nonfinite")] == list(stories.values())
    assert [event["operation"] for event in watched.of("finding")] == ["cupy.exp"]


def test_an_error_a_fault_and_a_crash_name_their_call(stand_in, run):
    code = """
    x = cp.ones(3)
    try:
        cp.add(x, np.ones(3))
    except TypeError:
        pass
    cp.sin(x)
    cp.median(x)
    """
    failed = run(code)
    mistake, (ended,) = failed.of("raised")[0]["call"], failed.of("ended")
    assert (mistake["operation"], mistake.get("code")) == ("cupy.add", None)
    assert (ended["call"]["operation"], ended["call"]["line"] - FIRST_LINE) == ("cupy.median", 6)
    assert "xp.median(x0)" in ended["call"]["code"]
    faults = [event for event in run(code, "fault").of("raised") if "illegal" in event["message"]]
    assert [event["call"]["operation"] for event in faults] == ["cupy.sin"]
    assert [call["operation"] for _, _, call in run(code, "crash").crashes] == ["cupy.sin"]


@pytest.mark.parametrize(
    ("code", "messages"),
    [
        ("import pytest; raise KeyError(1)", ["KeyError: 1"]),
        ("sys.excepthook = print; raise KeyError(1)", ["KeyError: 1"]),
        ("import code; code.InteractiveInterpreter().runsource('raise KeyError(1)')", []),
        (
            """
            def test_one():
                raise KeyError(1)
            if __name__ == "__main__":
                import pytest
                assert pytest.main(["--disable-plugin-autoload", __file__]) == 1
            """,
            [],
        ),
    ],
    ids=["pytest imported", "hook replaced", "caught by a console", "caught by pytest"],
)
def test_only_an_uncaught_error_ends_a_program(stand_in, run, code, messages):
    ended = run(code)
    assert ([event["message"] for event in ended.of("ended")], ended.returncode) == (messages, len(messages))


@pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy")
def test_the_real_package_is_hooked_and_passes_for_itself(run):
    code = """
    import copy, inspect, pickle, sys
    from cupyx.scipy import ndimage, sparse, special
    import cupy, cupyx
    functions = cupy.clip, cupy.fft.fft, cupy.fuse, ndimage.sobel, cupy.ndarray.__add__, sparse.csr_matrix.dot
    print([hasattr(f, "__wrapped__") for f in (*functions, cupy.add.at, cupy.cuda.Stream.begin_capture)])
    print([type(f) is not f.__class__ for f in (cupy.add, cupy.matmul, special.erf)])
    print([pickle.loads(pickle.dumps(f)) is f for f in functions[:4]], inspect.signature(cupy.clip), cupy)
    print(special.erf, copy.deepcopy(cupy.add), isinstance(cupy.add, cupy.ufunc), cupy.add.nin, cupy.add.__doc__)
    print(cupy.max is cupy.amax, cupyx.scatter_add.__name__, cupy.RawKernel, cupy.get_array_module(1).__name__)
    print("pytest" in sys.modules)  # the lazy module cupy.testing imports it
    # With no device each call fails, but only after CuPy's compiled code has dispatched it.
    import contextlib, numpy as np
    host = np.ones(4)
    x = cupy.ndarray(4, "f8", cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(host.ctypes.data, 32, host, 0), 0))
    for call in ("2**x", "np.float32(2) * x", "np.add.reduce(x)", "np.linalg.norm(x)", "x[[0]]", "x[1:]"):
        with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
            eval(call)
    """
    plain, watched = run(code, watched=False, top=""), run(code, top="")
    functions, ufuncs, *rest = watched.stdout.splitlines()
    assert (watched.returncode, watched.stderr) == (0, plain.stderr)
    assert "False" not in functions + ufuncs
    assert rest == plain.stdout.splitlines()[2:]
    seen = ("RawKernel", "power", "multiply", "add.reduce", "linalg.norm", "ndarray.__getitem__")
    assert watched.unchecked == {f"cupy.{name}" for name in seen}
