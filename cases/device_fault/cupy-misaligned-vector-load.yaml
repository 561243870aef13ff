# A kernel that loads four floats at once needs 16-byte alignment, which a slice from element 1 lacks.
title: RawKernel with float4 loads on an offset view
tags: [custom-kernel]
library: cupy
inputs:
  x: {shape: [129]}
gradient: false
code: |
  SOURCE = """
  extern "C" __global__ void sum_fours(const float4* x, float* y) {
      float4 four = x[threadIdx.x];
      y[threadIdx.x] = four.x + four.y + four.z + four.w;
  }
  """


  def model(x, xp, target):
      tail = x[1:]
      if target.device == "cpu":
          return tail.reshape(-1, 4).sum(axis=1)
      y = xp.empty(tail.size // 4, x.dtype)
      xp.RawKernel(SOURCE, "sum_fours")((1,), (y.size,), (tail, y))
      return y
expect:
  mode: device_fault
  component: cuda_runtime
  phase: forward
  match: misaligned address
