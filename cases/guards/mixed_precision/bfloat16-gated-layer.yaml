# Inputs, weights and gradients all in bfloat16, with the products on tensor cores.
title: Gated linear layer in bfloat16
tags: [mixed-precision, dense]
library: jax
inputs:
  x: {shape: [32, 64], dtype: bfloat16}
  gate: {shape: [64, 64], dtype: bfloat16, init: {normal: [0, 0.125]}}
  value: {shape: [64, 64], dtype: bfloat16, init: {normal: [0, 0.125]}}
code: |
  import jax


  def model(x, gate, value):
      return jax.nn.silu(x @ gate) * (x @ value)
