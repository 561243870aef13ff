# Three per-sample norms, each with its own fused kernel, at a width that is no multiple of a vector load.
title: GroupNorm, LayerNorm and RMSNorm
tags: [normalisation]
library: torch
inputs:
  x: {shape: [4, 12, 37]}
code: |
  from torch import nn


  def build():
      norms = {"group": nn.GroupNorm(3, 12), "layer": nn.LayerNorm(37), "rms": nn.RMSNorm(37, eps=1e-6)}
      return nn.ModuleDict(norms)


  def model(module, x):
      return {name: norm(x) for name, norm in module.items()}
