# Cholesky, a triangular solve and their gradients on a well-conditioned kernel matrix.
title: Log likelihood of a Gaussian process
tags: [linalg]
library: jax
inputs:
  points: {shape: [24, 3]}
  observed: {shape: [24]}
code: |
  import jax
  import jax.numpy as jnp
  from jax.scipy.linalg import solve_triangular


  @jax.jit
  def log_likelihood(points, observed):
      distances = jnp.sum((points[:, None] - points[None]) ** 2, axis=-1)
      noise = 0.5 * jnp.eye(len(points), dtype=points.dtype)
      factor = jnp.linalg.cholesky(jnp.exp(-distances / 2) + noise)
      whitened = solve_triangular(factor, observed, lower=True)
      return -jnp.sum(whitened**2) / 2 - jnp.sum(jnp.log(jnp.diagonal(factor)))


  def model(points, observed):
      return log_likelihood(points, observed)
