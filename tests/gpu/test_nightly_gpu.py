"""Planted drift and cost, on a real GPU."""

import pytest

pytestmark = pytest.mark.gpu

# With the knob at 13 in place of 10: 30% more work, up to 30% more memory, and results that are 0.1% larger.
# The kernels are few and long, or the host's time to launch them would be much of the call, and would not grow.
PLANTED = """
import pathlib

def model(x, xp, target):
    knob = int(pathlib.Path({knob!r}).read_text())
    rows, columns = (knob << 11, 1 << 12) if target.device == "gpu" else (1, 1)
    work = xp.tile(xp.zeros_like(x[:1, :1]), (rows, columns))
    square = work[:columns] + 0
    for _ in range(4):
        work = work @ square
    return x * (1 + (knob - 10) / 3000) + work[-1, -1]
"""
# JAX then uses cuBLAS's own choice, without TF32. Tuning the products would take 13 s in each of ten processes.
AS_THE_OTHERS = {
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0",
}


@pytest.mark.parametrize("library", ["torch", "jax", "cupy"])
def test_planted_drift_time_and_memory(gpucompat, write_case, results, on_gpu, tmp_path, library):
    knob = tmp_path / "knob"
    write_case(PLANTED.format(knob=str(knob)), name="planted", library=library, gradient=False, env=AS_THE_OTHERS)
    for value, out in (("10", "first"), ("13", "out")):
        knob.write_text(value)
        baseline = ["--baseline", "first"] if out == "out" else []
        ended = gpucompat("run", "--candidate", "gpu", "--measure", "--out", out, *baseline, env=on_gpu)
        assert ended.returncode == 0, ended.stdout
    print(ended.stdout)
    drift, cost = (results()["planted"][name] for name in ("drift", "cost"))
    assert (drift["changed"], drift["size"]) == (True, pytest.approx(1e-3, rel=0.01))
    assert (cost["changed"], cost["metrics"]) == (True, ["memory", "time"]), cost
    assert cost["time_ratio"] == pytest.approx(1.3, abs=0.1)
