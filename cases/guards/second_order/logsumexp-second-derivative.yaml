# Reverse mode over reverse mode through a product and a reduction.
title: Second derivative of logsumexp
tags: [second-order]
library: jax
inputs:
  x: {shape: [8, 12]}
  weights: {shape: [12, 6], init: {normal: [0, 0.3]}}
gradient: {order: 2}
compile: true
code: |
  import jax


  def model(x, weights):
      return jax.nn.logsumexp(x @ weights, axis=1)
