# The double backward pass of a convolution, as a gradient penalty needs it.
title: Second derivative of a convolutional critic
tags: [second-order, convolution, cudnn]
library: torch
inputs:
  images: {shape: [4, 3, 12, 12]}
gradient: {order: 2}
code: |
  from torch import nn


  def build():
      return nn.Sequential(nn.Conv2d(3, 8, 3, stride=2), nn.Softplus(), nn.Conv2d(8, 4, 3), nn.Tanh())
