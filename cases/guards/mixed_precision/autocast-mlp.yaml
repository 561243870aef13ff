# Autocast runs the products in 16 bits and keeps float32 weights, on each device by its own rules.
title: Perceptron under autocast
tags: [mixed-precision, dense]
library: torch
inputs:
  x: {shape: [32, 64]}
precision: $half
matrix: {half: [bfloat16, float16]}
code: |
  import torch
  from torch import nn


  def build():
      return nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 16))


  def model(module, x, half):
      with torch.autocast(x.device.type, dtype=getattr(torch, half)):
          return module(x).to(x.dtype)
