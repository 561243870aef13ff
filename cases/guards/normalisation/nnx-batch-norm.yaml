# An NNX module updates its batch statistics in place, and they are compared as state.
title: Flax NNX BatchNorm in training mode
tags: [normalisation, nnx]
library: jax
requires: [flax]
inputs:
  x: {shape: [16, 24], init: {normal: [1, 2]}}
code: |
  from flax import nnx


  def build(seed):
      return nnx.BatchNorm(24, momentum=0.7, rngs=nnx.Rngs(seed))
