# Like the founding Jacobian report, the read hides inside a gradient: a Python `if` fetches its condition.
title: Python if on a value under jax.grad, with host reads forbidden
tags: [control-flow]
library: jax
inputs:
  x: {shape: [10, 5]}
gradient: false
forbid_host_reads: true
code: |
  import jax
  import jax.numpy as jnp


  def huber_norm(x):
      norm = jnp.linalg.norm(x)
      if norm > 1:
          return norm - 0.5
      return 0.5 * norm**2


  def model(x):
      return jax.grad(huber_norm)(x)
expect:
  mode: scalar_indexing
  component: array
  phase: forward
  match: device-to-host transfer
