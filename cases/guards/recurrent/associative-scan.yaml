# The gated linear recurrence of state-space models, computed as a parallel prefix scan.
title: Linear recurrence by associative_scan
tags: [recurrent]
library: jax
inputs:
  gates: {shape: [16, 32], init: {uniform: [0.5, 1]}}
  x: {shape: [16, 32]}
code: |
  import jax


  def compose(earlier, later):
      return earlier[0] * later[0], earlier[1] * later[0] + later[1]


  @jax.jit
  def recur(gates, x):
      return jax.lax.associative_scan(compose, (gates, x))[1]


  def model(gates, x):
      return recur(gates, x)
