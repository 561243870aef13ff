# JAX's batched-coordinate format lowers to gathers and scatters.
title: BCOO matrix times a dense matrix
tags: [sparse]
library: jax
inputs:
  positions: {shape: [200, 2], dtype: int32, init: {uniform: [0, 32]}}
  values: {shape: [200]}
  dense: {shape: [32, 8]}
compile: true
code: |
  from jax.experimental import sparse


  def model(positions, values, dense):
      return sparse.BCOO((values, positions), shape=(32, 32)) @ dense
