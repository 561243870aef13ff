# As in the report, the last write to a slot wins on the CPU, and some other write on the GPU.
title: .at[].set with repeated indices
source: https://github.com/jax-ml/jax/issues/12359
tags: [indexing, scatter]
library: jax
inputs:
  values: {shape: [4096]}
  slots: {shape: [4096], dtype: int32, init: {uniform: [0, 8]}}
code: |
  import jax.numpy as jnp


  def model(values, slots):
      return jnp.zeros(8, values.dtype).at[slots].set(values)
expect:
  mode: wrong_result
  component: xla
  operation: scatter
  diffs: [output, grad.values]
