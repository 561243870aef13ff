# As in the report, CUDA autocast refuses binary_cross_entropy; CPU autocast runs it in float32.
title: binary_cross_entropy under autocast
source: https://github.com/pytorch/pytorch/issues/61098
tags: [loss, mixed-precision]
library: torch
inputs:
  logits: {shape: [16]}
  labels: {shape: [16], init: {uniform: [0, 1]}}
gradient: {wrt: [logits]}
precision: bfloat16
code: |
  import torch
  import torch.nn.functional as F


  def model(logits, labels):
      with torch.autocast(logits.device.type, dtype=torch.bfloat16):
          return F.binary_cross_entropy(logits.sigmoid(), labels)
expect:
  mode: unsupported_op
  component: array
  phase: forward
  match: unsafe to autocast
