# The fused kernel masks by tiles, so the length is one that fills no tile.
title: Causal scaled_dot_product_attention over 77 tokens
tags: [attention]
library: torch
inputs:
  q: {shape: [2, 4, 77, 32]}
  k: {shape: [2, 4, 77, 32]}
  v: {shape: [2, 4, 77, 32]}
code: |
  import torch.nn.functional as F


  def model(q, k, v):
      return F.scaled_dot_product_attention(q, k, v, is_causal=True)
