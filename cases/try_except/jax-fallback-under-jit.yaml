# JAX's form of the founding try/catch reports is silent: under jit the handler runs, and the gradient is 2, not 4.
title: try/except around a Python if changes the gradient under jit
tags: [control-flow, compile]
library: jax
inputs:
  x: {values: [2.0]}
compile: true
code: |
  def model(x):
      # Both paths give 4 at x = 2, so only the gradient shows which one ran.
      try:
          return x * x if x[0] > 0 else -x
      except TypeError:
          return 2 * x
expect:
  mode: wrong_result
  component: xla
  operation: jax.jit
  phase: gradient
  diffs: [grad.x]
  device: any
