# An Equinox module mixes arrays with plain functions, and is batched with vmap.
title: Equinox perceptron with a softmax loss
tags: [dense, loss, equinox]
library: jax
requires: [equinox]
inputs:
  x: {shape: [16, 12]}
  labels: {shape: [16], dtype: int32, init: {uniform: [0, 5]}}
compile: true
code: |
  import equinox as eqx
  import jax
  import jax.numpy as jnp


  def build(seed):
      return eqx.nn.MLP(12, 5, width_size=32, depth=2, activation=jnp.tanh, key=jax.random.key(seed))


  def model(module, x, labels):
      scores = jax.nn.log_softmax(jax.vmap(module)(x))
      return -jnp.take_along_axis(scores, labels[:, None], axis=1)
