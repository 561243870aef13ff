# PyTorch's form of the founding scalar indexing error: .item() waits for the GPU and copies one value.
title: Tensor.item(), with host reads forbidden
tags: [indexing]
library: torch
inputs:
  x: {shape: [10, 5]}
gradient: false
forbid_host_reads: true
code: |
  def model(x):
      return x * x[2, 0].item()
expect:
  mode: scalar_indexing
  component: array
  phase: forward
