# As in the report's thread, the head count becomes a CUDA grid dimension, which ends at 65,535.
title: scaled_dot_product_attention with 65,536 heads
source: https://github.com/pytorch/pytorch/issues/142228
tags: [attention, launch]
library: torch
inputs:
  x: {shape: [1, 65536, 2, 8]}
gradient: false
code: |
  import torch.nn.functional as F


  def model(x):
      return F.scaled_dot_product_attention(x, x, x)
expect:
  mode: bad_param
  component: cuda_runtime
  phase: forward
  match: invalid (configuration )?argument
