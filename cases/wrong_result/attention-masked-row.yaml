# As in the report, a query whose keys are all masked by the lowest float gets another answer from the fused kernel.
title: Attention with one query row masked by finfo.min
source: https://github.com/pytorch/pytorch/issues/110213
tags: [attention]
library: torch
inputs:
  q: {shape: [1, 2, 8, 16]}
  k: {shape: [1, 2, 8, 16]}
  v: {shape: [1, 2, 8, 16]}
code: |
  import torch
  import torch.nn.functional as F


  def model(q, k, v):
      mask = q.new_zeros(1, 1, 8, 8)
      mask[:, :, 0] = torch.finfo(q.dtype).min
      return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
expect:
  mode: wrong_result
  component: array
  operation: aten._scaled_dot_product_efficient_attention
  diffs: [output, grad.*]
