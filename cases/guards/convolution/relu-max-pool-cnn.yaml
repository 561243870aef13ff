# Rounding can flip a ReLU or change a pooling window's winner, and neither is a fault.
title: CNN with ReLU and max pooling
tags: [touchy, convolution, pooling, cudnn]
library: torch
inputs:
  images: {shape: [16, 3, 32, 32]}
code: |
  from torch import nn


  def build():
      layers = []
      for before, after in ((3, 32), (32, 64), (64, 64)):
          layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
      return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, 10))
