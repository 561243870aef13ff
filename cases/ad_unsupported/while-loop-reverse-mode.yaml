# As in the report, a loop of unknown length has no reverse-mode derivative, on any device.
title: Reverse-mode gradient of lax.while_loop
source: https://github.com/jax-ml/jax/issues/4106
tags: [control-flow]
library: jax
inputs:
  x: {shape: [8], init: {uniform: [2, 9]}}
code: |
  import jax


  def model(x):
      return jax.lax.while_loop(lambda value: value.max() > 1, lambda value: value / 2, x)
expect:
  mode: ad_unsupported
  component: autodiff
  phase: gradient
  match: Reverse-mode differentiation does not work
  device: any
