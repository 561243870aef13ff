# Rebuilds the Lux report in which a pullback over a Jacobian indexed scalars on the GPU; here it must pass.
title: Parameter gradient of a loss on the diagonal of a Dense layer's Jacobian
source: https://github.com/LuxDL/Lux.jl/issues/602
tags: [founding, second-order, nnx]
library: jax
requires: [flax]
inputs:
  x: {shape: [3, 5]}
  wanted: {shape: [3, 5]}
gradient: {wrt: [module]}
forbid_host_reads: true
code: |
  import jax
  import jax.numpy as jnp
  from flax import nnx


  def build(seed):
      return nnx.Linear(5, 5, rngs=nnx.Rngs(seed))


  def model(module, x, wanted):
      jacobian = jax.jacrev(lambda batch: module(batch))(x).reshape(x.size, x.size)
      diagonal = jnp.diagonal(jacobian).reshape(x.shape)
      return jnp.mean((diagonal - wanted) ** 2)
