# One table serves as lookup and as output layer, so its gradient is a scatter plus a product.
title: Tied embedding in Flax Linen
tags: [embedding, linen]
library: jax
requires: [flax]
inputs:
  ids: {shape: [4, 12], dtype: int32, init: {uniform: [0, 30]}}
compile: true
code: |
  import flax.linen as nn


  class Tied(nn.Module):
      @nn.compact
      def __call__(self, ids):
          table = nn.Embed(30, 16)
          return table.attend(nn.tanh(table(ids)))


  def build():
      return Tied()
