# Projections, softmax and their gradients, fused by XLA under jit.
title: Flax NNX multi-head self-attention
tags: [attention, nnx, compile]
library: jax
requires: [flax]
inputs:
  tokens: {shape: [2, 16, 32]}
compile: true
code: |
  from flax import nnx


  def build(seed):
      # No biases: that of the keys cancels in the softmax, so its gradient would be pure rounding.
      return nnx.MultiHeadAttention(4, 32, use_bias=False, decode=False, rngs=nnx.Rngs(seed))
