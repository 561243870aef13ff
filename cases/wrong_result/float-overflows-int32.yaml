# A float too large for int32 becomes the lowest integer on x86 and the highest on the GPU.
title: Floats beyond the range of int32 cast to it
tags: [cast, integer]
library: torch
inputs:
  x: {values: [3000000000.0, 50000000000.0, 7.0]}
gradient: false
code: |
  import torch


  def model(x):
      return x.to(torch.int32)
expect:
  mode: wrong_result
  component: array
  operation: aten._to_copy
  phase: forward
  diffs: [output]
