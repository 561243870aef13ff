# PyTorch's form of the founding try/catch reports is silent: compiled for the GPU, Cholesky gives NaN and no exception.
title: try/except around a failing Cholesky factorisation under torch.compile
tags: [control-flow, compile, linalg]
library: torch
inputs:
  a: {values: [[-2.0, 0.5], [0.5, -3.0]]}
gradient: false
compile: {fullgraph: true, backend: aot_eager}
code: |
  import torch


  def model(a):
      try:
          return torch.linalg.cholesky(a)
      except RuntimeError:
          return a * 2
expect:
  mode: wrong_result
  component: unknown
  phase: forward
  diffs: [output]
