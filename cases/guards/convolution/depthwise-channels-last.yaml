# Depthwise, dilated and pointwise convolutions each take their own kernel in channels-last layout.
title: Depthwise separable convolution on channels-last images
tags: [convolution, channels-last, cudnn]
library: torch
inputs:
  images: {shape: [4, 16, 14, 14]}
code: |
  import torch
  from torch import nn


  def build():
      depthwise = nn.Conv2d(16, 16, 3, padding=2, dilation=2, groups=16)
      return nn.Sequential(depthwise, nn.SiLU(), nn.Conv2d(16, 32, 1))


  def model(module, images):
      return module(images.contiguous(memory_format=torch.channels_last))
