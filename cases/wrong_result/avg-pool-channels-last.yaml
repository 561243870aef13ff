# As in the report, the channels-last backward kernel forgets the padding: the output is right and the gradient is not.
title: Gradient of padded avg_pool2d on a channels-last tensor
source: https://github.com/pytorch/pytorch/issues/188344
tags: [pooling, channels-last]
library: torch
inputs:
  x: {shape: [2, 4, 7, 7]}
code: |
  import torch
  import torch.nn.functional as F


  def model(x):
      x = x.contiguous(memory_format=torch.channels_last)
      return F.avg_pool2d(x, 3, stride=2, padding=1)
expect:
  mode: wrong_result
  component: array
  operation: aten.avg_pool2d_backward
  phase: gradient
  diffs: [grad.x]
