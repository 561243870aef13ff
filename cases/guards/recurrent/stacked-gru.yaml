# cuDNN's GRU rounds more coarsely than most kernels, and the error grows along the sequence.
title: Two-layer GRU with an initial state
tags: [touchy, recurrent, cudnn]
library: torch
inputs:
  x: {shape: [8, 32, 32]}
  hidden: {shape: [2, 8, 64], init: {uniform: [-1, 1]}}
code: |
  import torch


  def build():
      return torch.nn.GRU(32, 64, num_layers=2, batch_first=True)
