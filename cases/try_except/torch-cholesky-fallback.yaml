# PyTorch's form of the founding try/catch reports: torch.compile drops the handler, so the fallback never runs.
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
  # PyTorch 2.11 drops the check too, and returns the unfinished factor: NaN on the GPU.
  - mode: wrong_result
    operation: torch.compile
    phase: forward
    diffs: [output]
    device: any
  # PyTorch 2.13 keeps the check, and its exception escapes the try.
  - mode: exception
    phase: forward
    match: not positive-definite
    when: "torch>=2.12"
    device: any
