# Labels counted from 1 give an IndexError on the CPU, and on the GPU an assert that spoils the process.
title: cross_entropy with a label equal to the class count
tags: [loss, indexing]
library: torch
inputs:
  logits: {shape: [3, 5]}
  labels: {values: [1, 3, 5], dtype: int64}
gradient: false
reference: raises
code: |
  import torch.nn.functional as F


  def model(logits, labels):
      return F.cross_entropy(logits, labels)
expect:
  mode: device_fault
  component: cuda_runtime
  phase: forward
  match: device-side assert triggered
