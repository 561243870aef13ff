# A physics-informed loss: the weights' gradient passes through a Hessian in the inputs.
title: Laplacian of a small network
tags: [second-order, compile]
library: jax
inputs:
  points: {shape: [16, 2]}
  hidden: {shape: [2, 24]}
  readout: {shape: [24], init: {normal: [0, 0.2]}}
code: |
  import jax
  import jax.numpy as jnp


  @jax.jit
  def laplacians(points, hidden, readout):
      hessian = jax.hessian(lambda point: jnp.tanh(point @ hidden) @ readout)
      return jax.vmap(lambda point: jnp.trace(hessian(point)))(points)


  def model(points, hidden, readout):
      return laplacians(points, hidden, readout)
