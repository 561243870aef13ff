# The matrix's gradient should be 1 off the diagonal, and Inductor makes it 0. The plain sum is part of the trigger.
title: Compiled gradient of a sum over diagonal_scatter
source: https://github.com/pytorch/pytorch/issues/182765
library: torch
inputs:
  weights: {shape: [6, 6]}
  loops: {shape: [6]}
compile: true
timeout: 300
code: |
  def model(weights, loops):
      return weights.diagonal_scatter(loops).sum()
expect:
  mode: wrong_result
  component: inductor
  operation: torch.compile
  phase: gradient
  device: any
