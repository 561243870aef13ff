# As in the report, the memory-efficient attention kernel has no forward-mode rule.
title: Forward-mode derivative of scaled_dot_product_attention
source: https://github.com/pytorch/pytorch/issues/98164
tags: [attention, forward-mode]
library: torch
inputs:
  q: {shape: [2, 2, 16, 32]}
  k: {shape: [2, 2, 16, 32]}
  v: {shape: [2, 2, 16, 16]}  # narrower than the keys, which keeps the CPU off its own fused kernel
gradient: {mode: forward}
code: |
  import torch.nn.functional as F


  def model(q, k, v):
      return F.scaled_dot_product_attention(q, k, v)
expect:
  mode: ad_unsupported
  component: autodiff
  phase: gradient
  match: forward AD with _scaled_dot_product
