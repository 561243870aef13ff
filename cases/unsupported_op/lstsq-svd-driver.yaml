# As in the report, CUDA has no least-squares driver that copes with a rank-deficient matrix.
title: torch.linalg.lstsq with the gelsd driver
source: https://github.com/pytorch/pytorch/issues/117122
tags: [linalg]
library: torch
inputs:
  a: {shape: [8, 3]}
  b: {shape: [8, 2]}
gradient: false
code: |
  import torch


  def model(a, b):
      return torch.linalg.lstsq(a, b, driver="gelsd").solution
expect:
  mode: unsupported_op
  component: array
  phase: forward
  match: other than `gels` is not supported
