# As in the report, the CUDA solver assumes full rank, and returns another solution than the smallest without a word.
title: torch.linalg.lstsq of a rank-deficient matrix
source: https://github.com/pytorch/pytorch/issues/88101
tags: [linalg]
library: torch
inputs:
  a: {values: [[1.0, 3.0, 4.0], [2.0, 7.0, 9.0], [5.0, 1.0, 6.0], [3.0, 8.0, 11.0]]}  # column 3 = 1 + 2
  b: {shape: [4, 2]}
gradient: false
code: |
  import torch


  def model(a, b):
      return torch.linalg.lstsq(a, b, rcond=1e-4).solution
expect:
  mode: wrong_result
  component: cusolver
  operation: aten.linalg_lstsq
  phase: forward
  diffs: [output]
