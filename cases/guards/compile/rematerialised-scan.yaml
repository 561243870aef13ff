# A stack of layers as a scan whose activations are recomputed in the backward pass.
title: Checkpointed residual layers under jit
tags: [compile, control-flow, dense]
library: jax
inputs:
  x: {shape: [8, 32]}
  layers: {shape: [6, 32, 32], init: {normal: [0, 0.1]}}
compile: true
code: |
  import jax
  import jax.numpy as jnp


  @jax.checkpoint
  def layer(x, weights):
      return x + jnp.tanh(x @ weights), None


  def model(x, layers):
      return jax.lax.scan(layer, x, layers)[0]
