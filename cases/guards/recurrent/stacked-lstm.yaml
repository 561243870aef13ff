# cuDNN's LSTM rounds more coarsely than most kernels, and the error grows along the sequence.
title: Two-layer bidirectional LSTM
tags: [touchy, recurrent, cudnn]
library: torch
inputs:
  x: {shape: [32, 8, 32]}
code: |
  import torch


  def build():
      return torch.nn.LSTM(32, 64, num_layers=2, bidirectional=True)
