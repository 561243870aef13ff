# The queries' gradient is NaN when there is a mask tensor, the length is 64 past a multiple of 128, and all scores
# of a row are far below zero. It needs cuDNN's kernel, which is the default on Hopper.
title: Gradient of masked bfloat16 attention whose scores are all near -128
source: https://github.com/pytorch/pytorch/issues/196678
library: torch
inputs:
  q: {shape: [1, 2, 192, 64], dtype: bfloat16, init: {normal: [0, 0.25]}}
  k: {shape: [1, 2, 192, 64], dtype: bfloat16, init: {normal: [0, 0.25]}}
  v: {shape: [1, 2, 192, 64], dtype: bfloat16}
code: |
  import torch
  import torch.nn.functional as F


  def model(q, k, v):
      # One constant feature lowers every score by 32 * 32 / sqrt(64).
      q = F.pad(q[..., :-1], (0, 1), value=32.0)
      k = F.pad(k[..., :-1], (0, 1), value=-32.0)
      position = torch.arange(q.shape[2], device=q.device)
      visible = position[:, None] >= position
      return F.scaled_dot_product_attention(q, k, v, attn_mask=visible[None, None])
expect:
  mode: wrong_result
  component: cudnn
  operation: aten._scaled_dot_product_cudnn_attention_backward
  symptom: nonfinite
  phase: gradient
