# One thread per element in a single block works up to 1,024 elements; the driver refuses a larger launch.
title: RawKernel launched with 2,048 threads in a block
tags: [custom-kernel, launch]
library: cupy
inputs:
  x: {shape: [2048]}
gradient: false
code: |
  SOURCE = """
  extern "C" __global__ void negate(const float* x, float* y) {
      y[threadIdx.x] = -x[threadIdx.x];
  }
  """


  def model(x, xp, target):
      if target.device == "cpu":
          return -x
      y = xp.empty_like(x)
      xp.RawKernel(SOURCE, "negate")((1,), (x.size,), (x, y))
      return y
expect:
  mode: bad_param
  component: cuda_runtime
  phase: forward
  match: CUDA_ERROR_INVALID_VALUE
