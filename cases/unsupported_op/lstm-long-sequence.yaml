# As in the report, cuDNN takes 65,535 time steps and refuses one more.
title: nn.LSTM over 65,536 steps
source: https://github.com/pytorch/pytorch/issues/133751
tags: [recurrent, cudnn]
library: torch
inputs:
  x: {shape: [65536, 1, 2]}
gradient: false
code: |
  import torch


  def build():
      return torch.nn.LSTM(2, 2)


  def model(module, x):
      return module(x)[0]
expect:
  mode: unsupported_op
  component: cudnn
  phase: forward
  match: CUDNN_STATUS_NOT_SUPPORTED
