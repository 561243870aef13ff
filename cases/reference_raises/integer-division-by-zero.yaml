# As in the report, the CPU kernel checks for a zero divisor and the CUDA kernel returns a large number.
title: floor_divide of integers by zero
source: https://github.com/pytorch/pytorch/issues/135330
tags: [integer]
library: torch
inputs:
  totals: {values: [12, 7, 30], dtype: int64}
  counts: {values: [4, 0, 5], dtype: int64}
gradient: false
reference: raises
code: |
  def model(totals, counts):
      return totals // counts
expect:
  mode: wrong_result
  component: array
  operation: aten.floor_divide
