# An initial state made with torch.zeros and no device stays on the host.
title: nn.GRU with its initial state on the CPU
tags: [recurrent]
library: torch
inputs:
  x: {shape: [5, 2, 4]}
code: |
  import torch


  def build():
      return torch.nn.GRU(4, 8)


  def model(module, x):
      return module(x, torch.zeros(1, 2, 8, dtype=x.dtype))[0]
expect:
  mode: device_mismatch
  component: array
  phase: forward
  match: same device
