# As in the report, sqrtm needs a Schur decomposition, which JAX has for the CPU alone.
title: jax.scipy.linalg.sqrtm
source: https://github.com/jax-ml/jax/issues/28927
tags: [linalg]
library: jax
inputs:
  a: {shape: [6, 6]}
gradient: false
code: |
  import jax.numpy as jnp
  from jax.scipy.linalg import sqrtm


  def model(a):
      return sqrtm(a @ a.T + jnp.eye(len(a), dtype=a.dtype))
expect:
  mode: unsupported_op
  component: xla
  phase: forward
  match: "'schur' not found for platform cuda"
