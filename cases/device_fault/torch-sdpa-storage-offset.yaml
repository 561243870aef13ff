# The views are contiguous but do not start on a 16-byte boundary, which the memory-efficient kernel takes for granted.
title: float32 attention on views that start one element into a buffer
source: https://github.com/pytorch/pytorch/issues/183484
library: torch
inputs:
  packet: {shape: [49153]}  # one header value, then 3 * 2 * 2 * 64 * 64
gradient: false
code: |
  import torch.nn.functional as F


  def model(packet):
      q, k, v = packet[1:].view(3, 2, 2, 64, 64)
      return F.scaled_dot_product_attention(q, k, v)
expect:
  mode: device_fault
  component: cuda_runtime
  operation: aten._scaled_dot_product_efficient_attention
  phase: forward
  match: misaligned address
