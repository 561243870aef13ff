# When the update and the roll share a GPU fusion, the patch is read with the run-time offsets mixed up.
title: dynamic_update_slice at traced offsets, then a traced roll
source: https://github.com/openxla/xla/issues/49119
library: jax
inputs:
  counts: {shape: [33, 7, 16], dtype: int32, init: {uniform: [-50, 50]}}
  plane: {values: 20, dtype: int32}
  row: {values: 5, dtype: int32}
  column: {values: 1, dtype: int32}
  turn: {values: 3, dtype: int32}
gradient: false
compile: true
code: |
  import jax.numpy as jnp
  from jax import lax


  def model(counts, plane, row, column, turn):
      remaining = counts[:, :, ::-1].cumsum(axis=2, dtype=counts.dtype)[:, :, ::-1]
      margins = ((-3, -1, 0), (1, 2, 0), (-2, -3, 0))
      grid = lax.pad(remaining, jnp.zeros((), counts.dtype), margins)
      patch = 5 * grid[:14, :4, :7] + 2
      return jnp.roll(lax.dynamic_update_slice(grid, patch, (plane, row, column)), turn, axis=1)
expect:
  mode: wrong_result
  component: xla
  operation: fusion(*dynamic_update_slice*)
