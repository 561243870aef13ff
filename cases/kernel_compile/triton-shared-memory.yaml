# As in the report, a pipelined matrix product needs more shared memory than the GPU has.
title: Triton matrix product with too many pipeline stages
source: https://github.com/triton-lang/triton/issues/8182
tags: [custom-kernel, triton]
library: torch
inputs:
  a: {shape: [64, 2048], dtype: float16}
  b: {shape: [2048, 64], dtype: float16}
gradient: false
code: |
  import importlib.util

  if importlib.util.find_spec("triton"):  # CPU builds of PyTorch come without it
      import triton
      import triton.language as tl

      @triton.jit
      def product(a, b, result, depth: tl.constexpr, side: tl.constexpr, step: tl.constexpr):
          outer = tl.arange(0, side)
          total = tl.zeros((side, side), tl.float32)
          for start in range(0, depth, step):
              inner = start + tl.arange(0, step)
              left = tl.load(a + outer[:, None] * depth + inner[None, :])
              right = tl.load(b + inner[:, None] * side + outer[None, :])
              total = tl.dot(left, right, total)
          tl.store(result + outer[:, None] * side + outer[None, :], total)


  def model(a, b, target):
      if target.device == "cpu":
          return a @ b
      side, depth = a.shape
      result = a.new_empty(side, side)
      product[(1,)](a, b, result, depth=depth, side=side, step=128, num_stages=10)
      return result
expect:
  mode: kernel_compile
  component: triton
  phase: forward
  match: "out of resource: shared memory"
