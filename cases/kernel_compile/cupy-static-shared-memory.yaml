# Like the founding neural ODE report, it fails as a kernel compiles: ptxas refuses 400 kB of static shared memory.
title: RawKernel that stages 400 kB in shared memory
tags: [custom-kernel]
library: cupy
inputs:
  x: {shape: [100000]}
gradient: false
code: |
  SOURCE = """
  extern "C" __global__ void reverse(const float* x, float* y, int size) {
      __shared__ float staged[100000];
      for (int i = threadIdx.x; i < size; i += blockDim.x) staged[i] = x[i];
      __syncthreads();
      for (int i = threadIdx.x; i < size; i += blockDim.x) y[i] = staged[size - 1 - i];
  }
  """


  def model(x, xp, target):
      if target.device == "cpu":
          return x[::-1].copy()
      y = xp.empty_like(x)
      xp.RawKernel(SOURCE, "reverse")((1,), (256,), (x, y, xp.int32(x.size)))
      return y
expect:
  mode: kernel_compile
  component: ptxas
  phase: forward
  match: uses too much shared data
