# Scaling 3 rows by 1.3 leaves 3 rows, and the forward pass copies them. CUDA's backward pass still applies the factor.
title: Gradient of nearest interpolation by a factor that leaves one side unchanged
source: https://github.com/pytorch/pytorch/issues/97135
library: torch
inputs:
  x: {shape: [2, 3, 3, 8]}
code: |
  import torch.nn.functional as F


  def model(x):
      return F.interpolate(x, scale_factor=1.3, mode="nearest")
expect:
  mode: wrong_result
  component: array
  operation: aten.upsample_nearest2d_backward
  phase: gradient
