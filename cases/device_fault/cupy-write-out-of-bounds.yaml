# The launch returns as if all were well; the next synchronisation raises, and so does every later call.
title: RawKernel that writes far beyond its array
tags: [custom-kernel]
library: cupy
inputs:
  x: {shape: [32]}
gradient: false
code: |
  SOURCE = """
  extern "C" __global__ void strided_copy(const float* x, float* y, long long stride) {
      y[threadIdx.x * stride] = x[threadIdx.x];
  }
  """


  def model(x, xp, target):
      if target.device == "cpu":
          return x.copy()
      y = xp.empty_like(x)
      xp.RawKernel(SOURCE, "strided_copy")((1,), (x.size,), (x, y, xp.int64(2**34)))
      return y
expect:
  mode: device_fault
  component: cuda_runtime
  phase: forward
  match: illegal memory access
