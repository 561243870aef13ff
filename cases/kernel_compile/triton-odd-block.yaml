# A block as wide as the row compiles only when that width is a power of 2.
title: Triton row sum with a block of 100
tags: [custom-kernel, triton]
library: torch
inputs:
  x: {shape: [8, 100]}
gradient: false
code: |
  import importlib.util

  if importlib.util.find_spec("triton"):  # CPU builds of PyTorch come without it
      import triton
      import triton.language as tl

      @triton.jit
      def row_sum(source, result, width: tl.constexpr):
          row = tl.program_id(0)
          values = tl.load(source + row * width + tl.arange(0, width))
          tl.store(result + row, tl.sum(values))


  def model(x, target):
      if target.device == "cpu":
          return x.sum(dim=1)
      rows, width = x.shape
      result = x.new_empty(rows)
      row_sum[(rows,)](x, result, width=width)
      return result
expect:
  mode: kernel_compile
  component: triton
  phase: forward
  match: power of 2
