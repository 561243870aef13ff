"""gpucompat against the same work as hand-written pytest tests: python -m benchmarks.speed

A: the tests run in pytest's own processes. B: each runs in a new interpreter, which is the usual way to
survive a CUDA fault. All three get the same workers, the same GPU and cold kernel caches.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from xml.etree import ElementTree

from harness.case.strict_yaml import dump_yaml
from harness.engine import gpus

LIBRARIES = ("cupy", "jax", "torch")
# Each works on any of the three libraries. `x` is rows by 32, and `w` is 32 by 32.
MODELS = [
    "xp.tanh(x @ w)",
    "xp.exp(-x * x) * w[0]",
    "(x - x.mean(1)[:, None]) / xp.sqrt((x * x).mean(1)[:, None] + 1) * w[0]",
    "xp.exp(x) / xp.exp(x).sum(1)[:, None] + w[1]",
    "xp.cumsum(x * w[0], 1)",
    "xp.log1p(xp.exp(x + w[2])).sum(0)",
    "xp.sin(x).T @ xp.cos(x) + w",
    "x / (1 + xp.exp(-x * w[3]))",
    "((x[:, None, :] - w[None, :8, :]) ** 2).sum(2)",
    "xp.tanh(xp.tanh(x @ w) @ w.T).mean(0)",
]
# What a careful person would write: the output and both gradients on each device, with a tolerance that
# TF32 meets. CuPy has no autodiff, so it gets central differences, as gpucompat gives it.
HANDWRITTEN = """
import numpy as np

def jax_side(model, x, w, device):
    import jax, jax.numpy as jnp
    with jax.default_device(jax.devices(device)[0]):
        out, pull = jax.vjp(lambda x, w: model(x, w, jnp), jnp.asarray(x), jnp.asarray(w))
        return [np.asarray(a) for a in (out, *pull(jnp.asarray(cotangent(out.shape))))]

def torch_side(model, x, w, device):
    import torch
    device = {"gpu": "cuda"}.get(device, device)
    x, w = (torch.tensor(a, device=device, requires_grad=True) for a in (x, w))
    out = model(x, w, torch)
    grads = torch.autograd.grad(out, (x, w), torch.tensor(cotangent(out.shape), device=device))
    return [a.detach().cpu().numpy() for a in (out, *grads)]

def cupy_side(model, x, w, device):
    xp = __import__("cupy") if device == "gpu" else np
    def at(x, w):
        out = model(xp.asarray(x), xp.asarray(w), xp)
        return out.get() if device == "gpu" else out
    out, slopes = at(x, w), []
    for seed in range(4):
        dx, dw = (a * np.random.default_rng(seed).uniform(-2e-3, 2e-3, a.shape).astype("f4") for a in (x, w))
        slopes += [at(x + dx, w) - at(x - dx, w), at(x, w + dw) - at(x, w - dw)]
    return [out, np.array([(slope * cotangent(out.shape)).sum() for slope in slopes])]

def cotangent(shape):
    return np.random.default_rng(1).normal(size=shape).astype("f4")

def check(library, expression, rows, device):
    model, rng = eval("lambda x, w, xp: " + expression), np.random.default_rng(0)
    x, w = rng.normal(size=(rows, 32)).astype("f4"), rng.normal(0, 0.2, (32, 32)).astype("f4")
    side = globals()[library + "_side"]
    for ours, theirs in zip(side(model, x, w, "cpu"), side(model, x, w, device)):
        np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-2 * abs(ours).max())
"""
TESTS = {
    "A": "import handwritten; handwritten.check(*arguments)",
    "B": "subprocess.run([sys.executable, '-c', f'import handwritten; handwritten.check(*{arguments})'], check=True)",
}


def workload(count: int) -> list[tuple[str, str, int]]:
    """Every case has a shape or a model of its own, so that none is a repeat of another."""
    per_library = [(MODELS[i % len(MODELS)], 8 + i // len(MODELS)) for i in range(count // len(LIBRARIES))]
    return [(library, model, rows) for library in LIBRARIES for model, rows in per_library]


def write_cases(folder: Path, work: list[tuple[str, str, int]]) -> None:
    folder.mkdir()
    for number, (library, model, rows) in enumerate(work):
        inputs = {"x": {"shape": [rows, 32]}, "w": {"shape": [32, 32], "init": {"normal": [0, 0.2]}}}
        case = {"library": library, "inputs": inputs, "code": f"def model(x, w, xp):\n    return {model}\n"}
        (folder / f"case-{number:05}.yaml").write_text(dump_yaml(case))


def write_tests(folder: Path, name: str, work: list[tuple[str, str, int]], device: str) -> str:
    (folder / "handwritten.py").write_text(HANDWRITTEN)
    test = f"""
        import subprocess, sys, pytest

        @pytest.mark.parametrize("arguments", {[(*item, device) for item in work]!r})
        def test_parity(arguments):
            {TESTS[name]}
    """
    (folder / f"test_{name}.py").write_text(textwrap.dedent(test))
    return f"test_{name}.py"


def timed(arguments: list[str], folder: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        variables = {"CUPY_CACHE_DIR": cache, "GPUCOMPAT_CACHE": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        variables["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
        started = time.perf_counter()
        ended = subprocess.run(
            [sys.executable, "-m", *arguments],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
    if ended.returncode:
        sys.exit(f"{arguments[0]} did not pass:\n{ended.stdout[-3000:]}{ended.stderr[-3000:]}")
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("-n", type=int, default=4, help="workers")
    parser.add_argument("--candidate", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--sample", type=int, default=13, help="time B on every n-th case; 0 leaves it out")
    parser.add_argument("--out", default="reports/speed")
    options = parser.parse_args()
    work, out = workload(options.cases), os.path.abspath(options.out)
    pytest = [
        "pytest",
        "-q",
        "--disable-plugin-autoload",
        "-pxdist.plugin",
        "--dist=worksteal",
        f"-n{options.n}",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cases(folder / "cases", work)
        # Otherwise whichever goes first pays for reading the libraries from disk.
        for library in LIBRARIES:
            timed([*pytest[:-3], write_tests(folder, "A", [(library, MODELS[0], 8)], options.candidate)], folder)
        in_process = timed([*pytest, write_tests(folder, "A", work, options.candidate)], folder)
        ours = timed(["harness", "run", "--candidate", options.candidate, "-n", str(options.n), "--out", out], folder)
        print(
            f"{len(work)} cases, {options.n} workers, {gpus.cores()} cores, {[gpu.name for gpu in gpus.visible_gpus()]}"
        )
        print(
            f"A          {in_process:6.1f} s\ngpucompat  {ours:6.1f} s   {ours / in_process:.2f} times A",
            flush=True,
        )
        if options.sample:
            sample = work[:: options.sample]
            timed([*pytest, "--junitxml=B.xml", write_tests(folder, "B", sample, options.candidate)], folder)
            # The tests' own times, since scaling the whole run would multiply its start-up and its idle tail.
            tests = ElementTree.parse(folder / "B.xml").iter("testcase")
            apart = statistics.mean(float(test.attrib["time"]) for test in tests) * len(work) / options.n
            print(f"B          {apart:6.1f} s   {apart / ours:.1f} times gpucompat, scaled from {len(sample)} cases")


if __name__ == "__main__":
    main()
