# As in the report, cuDNN keeps nothing for a backward pass in eval mode, which breaks saliency maps.
title: Gradient of nn.LSTM in eval mode
source: https://github.com/pytorch/pytorch/issues/5878
tags: [recurrent, cudnn]
library: torch
inputs:
  x: {shape: [5, 2, 4]}
code: |
  import torch


  def build():
      return torch.nn.LSTM(4, 8).eval()


  def model(module, x):
      return module(x)[0]
expect:
  mode: ad_unsupported
  component: cudnn
  phase: gradient
  match: backward can only be called in training mode
