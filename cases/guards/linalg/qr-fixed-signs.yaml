# With the diagonal of R made positive, the QR factors of a tall matrix are unique.
title: QR factorisation with fixed signs
tags: [linalg]
library: jax
inputs:
  a: {shape: [24, 6]}
code: |
  import jax
  import jax.numpy as jnp


  @jax.jit
  def unique_qr(a):
      q, r = jnp.linalg.qr(a)
      signs = jnp.sign(jnp.diagonal(r))
      return q * signs, r * signs[:, None]


  def model(a):
      return unique_qr(a)
