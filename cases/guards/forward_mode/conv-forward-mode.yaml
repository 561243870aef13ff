# Dual numbers through a convolution and a normalisation.
title: Forward-mode derivative of conv1d and layer_norm
tags: [forward-mode, convolution]
library: torch
inputs:
  x: {shape: [4, 6, 32]}
  kernel: {shape: [8, 6, 5], init: {normal: [0, 0.2]}}
gradient: {mode: forward}
code: |
  import torch.nn.functional as F


  def model(x, kernel):
      return F.layer_norm(F.conv1d(x, kernel, padding=2), (32,)).tanh()
