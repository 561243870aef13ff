# As in the report, the fused CUDA kernel of a GRU cell has no forward-mode rule.
title: Forward-mode derivative of nn.GRUCell
source: https://github.com/pytorch/pytorch/issues/174355
tags: [recurrent, forward-mode]
library: torch
inputs:
  x: {shape: [4, 6]}
  hidden: {shape: [4, 8]}
gradient: {wrt: [x, hidden], mode: forward}
code: |
  import torch


  def build():
      return torch.nn.GRUCell(6, 8)
expect:
  mode: ad_unsupported
  component: autodiff
  phase: gradient
  match: forward AD with _thnn_fused_gru_cell
