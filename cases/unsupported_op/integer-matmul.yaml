# As in the report, PyTorch multiplies int64 matrices on the CPU alone.
title: Matrix product of int64 tensors
source: https://github.com/pytorch/pytorch/issues/44428
tags: [linalg, integer]
library: torch
inputs:
  a: {shape: [4, 6], dtype: int64, init: {uniform: [0, 9]}}
  b: {shape: [6, 3], dtype: int64, init: {uniform: [0, 9]}}
gradient: false
code: |
  def model(a, b):
      return a @ b
expect:
  mode: unsupported_op
  component: array
  phase: forward
  match: addmm_cuda.* not implemented for 'Long'
