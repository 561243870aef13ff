# CUDA C++ kernels for an activation and its gradient, at a size that fills no whole block.
title: Swish as a pair of RawKernels
tags: [custom-kernel]
library: cupy
inputs:
  x: {shape: [1000]}
code: |
  SOURCE = """
  extern "C" __global__ void swish(const REAL* x, REAL* y, int size) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < size) y[i] = x[i] / (1 + exp(-x[i]));
  }

  extern "C" __global__ void swish_pullback(const REAL* x, const REAL* dy, REAL* dx, int size) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= size) return;
      REAL gate = 1 / (1 + exp(-x[i]));
      dx[i] = dy[i] * gate * (1 + x[i] * (1 - gate));
  }
  """


  def launch(xp, name, x, *others):
      real = "double" if x.dtype == xp.float64 else "float"
      kernel = xp.RawKernel(SOURCE, name, options=(f"-DREAL={real}",))
      result = xp.empty_like(x)
      kernel(((x.size + 255) // 256,), (256,), (x, *others, result, xp.int32(x.size)))
      return result


  def model(x, xp, target):
      if target.device == "gpu":
          return launch(xp, "swish", x)
      return x / (1 + xp.exp(-x))


  def vjp(cotangent, x, xp, target):
      if target.device == "gpu":
          return {"x": launch(xp, "swish_pullback", x, xp.ascontiguousarray(cotangent, x.dtype))}
      gate = 1 / (1 + xp.exp(-x))
      return {"x": cotangent * gate * (1 + x * (1 - gate))}
