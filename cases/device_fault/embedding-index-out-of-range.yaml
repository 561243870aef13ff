# The CPU raises IndexError and carries on; the GPU trips an assert, and every later call in the process fails.
title: Embedding lookup beyond the table
tags: [embedding, indexing]
library: torch
inputs:
  ids: {values: [1, 4, 10], dtype: int64}
gradient: false
reference: raises
code: |
  import torch


  def build():
      return torch.nn.Embedding(10, 4)
expect:
  mode: device_fault
  component: cuda_runtime
  phase: forward
  match: device-side assert triggered
