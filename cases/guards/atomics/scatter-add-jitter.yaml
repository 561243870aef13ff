# Atomics add in another order on every run, so the last bits change, which is no fault.
title: .at[].add of 262,144 values into 8 slots
tags: [touchy, atomics, scatter]
library: jax
inputs:
  values: {shape: [262144]}
  slots: {shape: [262144], dtype: int32, init: {uniform: [0, 8]}}
code: |
  import jax.numpy as jnp


  def model(values, slots):
      return jnp.zeros(8, values.dtype).at[slots].add(values)
