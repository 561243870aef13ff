# As in the report, average pooling takes integers on the CPU alone.
title: avg_pool2d on int64
source: https://github.com/pytorch/pytorch/issues/139115
tags: [pooling, integer]
library: torch
inputs:
  counts: {shape: [1, 2, 8, 8], dtype: int64, init: {uniform: [0, 100]}}
gradient: false
code: |
  import torch.nn.functional as F


  def model(counts):
      return F.avg_pool2d(counts, 2)
expect:
  mode: unsupported_op
  component: array
  phase: forward
  match: not implemented for 'Long'
