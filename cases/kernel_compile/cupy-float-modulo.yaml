# Like the founding neural ODE report, it fails as a kernel compiles: NumPy has % for floats and CUDA C++ has not.
title: ElementwiseKernel with % on floats
tags: [custom-kernel]
library: cupy
inputs:
  x: {shape: [64], init: {uniform: [0, 10]}}
gradient: false
code: |
  def model(x, xp, target):
      if target.device == "cpu":
          return x % 2
      return xp.ElementwiseKernel("T x", "T y", "y = x % 2", "modulo_two")(x)
expect:
  mode: kernel_compile
  component: nvrtc
  phase: forward
  match: must have integral or unscoped enum type
