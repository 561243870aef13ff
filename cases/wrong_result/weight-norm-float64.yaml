# The fused CUDA kernel takes the norm's square root in float32, so float64 results are right to only seven digits.
title: Weight normalisation in float64
tags: [normalisation, float64]
library: torch
inputs:
  x: {shape: [8, 16], dtype: float64}
code: |
  from torch import nn


  def build():
      return nn.utils.parametrizations.weight_norm(nn.Linear(16, 8, bias=False)).double()
expect:
  mode: wrong_result
  component: array
  operation: aten._weight_norm_interface
  phase: forward
  diffs: [output, grad.*]
