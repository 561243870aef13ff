# As in the report, the CUDA gradient of grid_sample uses atomics and has no deterministic form.
title: Gradient of grid_sample with deterministic algorithms required
source: https://github.com/pytorch/pytorch/issues/68959
tags: [atomics, determinism]
library: torch
inputs:
  image: {shape: [1, 2, 8, 8]}
  grid: {shape: [1, 4, 4, 2], init: {uniform: [-1, 1]}}
gradient: false
code: |
  import torch
  import torch.nn.functional as F


  @torch.enable_grad()
  def model(image, grid):
      image = image.detach().requires_grad_()
      before = torch.are_deterministic_algorithms_enabled()
      torch.use_deterministic_algorithms(True)
      try:
          loss = F.grid_sample(image, grid, align_corners=False).square().sum()
          return torch.autograd.grad(loss, image)[0]
      finally:
          torch.use_deterministic_algorithms(before)
expect:
  mode: unsupported_op
  component: array
  phase: forward
  match: does not have a deterministic implementation
