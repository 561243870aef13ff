# Fused attention, LayerNorm and ReLU feed-forward layers together, with dropout off.
title: Two-layer transformer encoder in training mode
tags: [touchy, attention, normalisation]
library: torch
inputs:
  tokens: {shape: [4, 32, 64]}
code: |
  from torch import nn


  def build():
      layers = [nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True) for _ in range(2)]
      return nn.Sequential(*layers)
