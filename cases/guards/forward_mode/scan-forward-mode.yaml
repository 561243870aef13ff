# Tangents carried through a compiled loop.
title: Forward-mode derivative of a scanned pendulum
tags: [forward-mode, control-flow]
library: jax
inputs:
  angle: {shape: [16], init: {uniform: [-1, 1]}}
  speed: {shape: [16], init: {uniform: [-0.5, 0.5]}}
gradient: {mode: forward}
code: |
  import jax
  import jax.numpy as jnp


  def step(state, _):
      angle, speed = state
      speed = speed - 0.05 * jnp.sin(angle)
      angle = angle + 0.05 * speed
      return (angle, speed), angle


  def model(angle, speed):
      return jax.lax.scan(step, (angle, speed), length=40)[1]
