# Repeated ids must add up in the table's gradient, and the padding row must get none.
title: Embedding with repeated ids and a padding index
tags: [embedding]
library: torch
inputs:
  ids: {shape: [16, 24], dtype: int64, init: {uniform: [0, 20]}}
code: |
  import torch


  def build():
      return torch.nn.Embedding(20, 16, padding_idx=0)
