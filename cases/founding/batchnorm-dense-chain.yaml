# Rebuilds the Lux report in which autodiff met a try/catch in the cuDNN BatchNorm wrapper; here it must pass.
title: Gradient of a BatchNorm and Dense chain in training mode
tags: [founding, normalisation, linen]
library: jax
requires: [flax]
inputs:
  x: {shape: [16, 128]}
code: |
  import flax.linen as nn


  class Chain(nn.Module):
      @nn.compact
      def __call__(self, x):
          for width in (256, 64):
              x = nn.BatchNorm(use_running_average=False)(x)
              x = nn.tanh(nn.Dense(width)(x))
          return nn.Dense(10)(x)


  def build():
      return Chain()
