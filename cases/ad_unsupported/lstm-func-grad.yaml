# As in the report, the cuDNN path asks for the storage of tensors that torch.func has wrapped.
title: torch.func.grad through nn.LSTM
source: https://github.com/pytorch/functorch/issues/629
tags: [recurrent, cudnn]
library: torch
inputs:
  x: {shape: [5, 2, 4]}
gradient: false
code: |
  import torch


  def build():
      return torch.nn.LSTM(4, 8)


  def model(module, x):
      return torch.func.grad(lambda sequence: module(sequence)[0].square().sum())(x)
expect:
  mode: ad_unsupported
  component: autodiff
  phase: forward
  match: Cannot access (storage|data pointer)
