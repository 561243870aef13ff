# Training mode must agree in the output, in the gradients and in the running statistics that it updates.
title: BatchNorm2d in training mode
tags: [normalisation, cudnn]
library: torch
inputs:
  images: {shape: [8, 6, 10, 10], init: {normal: [1, 2]}}
code: |
  import torch


  def build():
      return torch.nn.BatchNorm2d(6, momentum=0.3)
