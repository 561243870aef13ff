# As in the report, max pooling takes integers, such as a label map, on the CPU alone.
title: max_pool2d on int64
source: https://github.com/pytorch/pytorch/issues/107412
tags: [pooling, integer]
library: torch
inputs:
  labels: {shape: [1, 2, 8, 8], dtype: int64, init: {uniform: [0, 100]}}
gradient: false
code: |
  import torch.nn.functional as F


  def model(labels):
      return F.max_pool2d(labels, 2)
expect:
  mode: unsupported_op
  component: array
  phase: forward
  match: not implemented for 'Long'
