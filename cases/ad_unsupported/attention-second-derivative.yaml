# As in the report, the backward pass of a fused attention kernel has no derivative.
title: Second derivative of scaled_dot_product_attention
source: https://github.com/pytorch/pytorch/issues/116350
tags: [attention, second-order]
library: torch
inputs:
  q: {shape: [2, 2, 16, 32]}
  k: {shape: [2, 2, 16, 32]}
  v: {shape: [2, 2, 16, 16]}  # narrower than the keys, which keeps the CPU off its own fused kernel
gradient: {order: 2}
code: |
  import torch.nn.functional as F


  def model(q, k, v):
      return F.scaled_dot_product_attention(q, k, v)
expect:
  mode: ad_unsupported
  component: autodiff
  phase: gradient
  match: attention_backward.* is not implemented
