"""A bisection over local wheels, for a change that shows on the GPU alone."""

import json

import pytest

from tests.wheels import gpucompat, make_wheel

# From 1.3 on, the kernel's bounds check leaves out the last element. The CPU form never changes.
LIBRARY = """
import numpy

SOURCE = '''
extern "C" __global__ void twice(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < LIMIT) y[i] = 2.0f * x[i];
}
'''

def twice(x):
    if isinstance(x, numpy.ndarray):
        return x + x
    import cupy

    y = cupy.zeros_like(x)
    cupy.RawKernel(SOURCE, "twice")((1,), (64,), (x, y, numpy.int32(x.size)))
    return y
"""
CASE = """
library: cupy
gradient: false
inputs:
  x: {shape: [50], init: {uniform: [1, 2]}}
code: |
  import kernels

  def model(x):
      return kernels.twice(x)
"""


@pytest.mark.gpu
def test_a_change_in_a_kernel_is_found_on_the_gpu_and_not_on_the_cpu(tmp_path):
    (tmp_path / "case.yaml").write_text(CASE)
    for minor in range(6):
        code = LIBRARY.replace("LIMIT", "n - 1" if minor >= 3 else "n")
        make_wheel(tmp_path / "wheels", "kernels", f"1.{minor}", code)

    def bisect(candidate):
        options = [
            "--package",
            "kernels",
            "--good",
            "1.0",
            "--bad",
            "1.5",
            "--find-links",
            "wheels",
            "--json",
        ]
        done = gpucompat("bisect", "case.yaml", *options, "--candidate", candidate, folder=tmp_path)
        print(done.stderr, done.stdout)
        return json.loads(done.stdout)

    on_gpu = bisect("gpu")
    assert (on_gpu["status"], on_gpu["good"], on_gpu["bad"]) == ("found", "1.2", "1.3")
    assert on_gpu["reference"] == "same"
    assert on_gpu["message"].startswith("wrong_result")
    assert bisect("cpu")["status"] == "not_reproduced"
