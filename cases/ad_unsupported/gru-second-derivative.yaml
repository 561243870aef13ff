# The report's limit holds for a GRU too: cuDNN's recurrent backward pass has no derivative.
title: Second derivative of nn.GRU
source: https://github.com/pytorch/pytorch/issues/5261
tags: [recurrent, cudnn, second-order]
library: torch
inputs:
  x: {shape: [5, 2, 4]}
gradient: {order: 2}
code: |
  import torch


  def build():
      return torch.nn.GRU(4, 8)


  def model(module, x):
      return module(x)[0]
expect:
  mode: ad_unsupported
  component: cudnn
  phase: gradient
  match: _cudnn_rnn_backward
