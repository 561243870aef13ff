# GPU threads race to write the same slots, so the answer changes from run to run.
title: scatter_ of a million values into 8 slots
tags: [indexing, scatter, race]
library: torch
inputs:
  values: {shape: [1048576]}
  slots: {shape: [1048576], dtype: int64, init: {uniform: [0, 8]}}
gradient: false
code: |
  def model(values, slots):
      return values.new_zeros(8).scatter_(0, slots, values)
expect:
  mode: wrong_result
  component: array
  operation: aten.scatter_
  phase: forward
  diffs: [output]
  flaky: true
