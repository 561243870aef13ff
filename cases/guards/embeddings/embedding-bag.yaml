# Bags of unequal size, one of them empty, with a differentiable weight for each id.
title: Weighted EmbeddingBag
tags: [embedding]
library: torch
inputs:
  ids: {shape: [40], dtype: int64, init: {uniform: [0, 12]}}
  offsets: {values: [0, 7, 7, 25], dtype: int64}
  weights: {shape: [40]}
code: |
  import torch


  def build():
      return torch.nn.EmbeddingBag(12, 8, mode="sum")
