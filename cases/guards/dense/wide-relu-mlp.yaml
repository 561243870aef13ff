# Among this many ReLUs, rounding puts one on the other side of its kink now and then, which is no fault.
title: Wide ReLU perceptron
tags: [touchy, dense]
library: torch
inputs:
  x: {shape: [256, 256]}
code: |
  from torch import nn


  def build():
      layers = []
      for before in (256, 1024, 1024):
          layers += [nn.Linear(before, 1024), nn.ReLU()]
      return nn.Sequential(*layers, nn.Linear(1024, 10))
