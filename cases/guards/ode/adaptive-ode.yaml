# Rounding moves the step sizes of an adaptive solver, and with them the answer, which is no fault.
title: Batch of neural ODEs by Dopri5 with adaptive steps
tags: [touchy, ode, equinox]
library: jax
requires: [diffrax, equinox]
inputs:
  start: {shape: [16, 4]}
code: |
  import diffrax
  import equinox as eqx
  import jax
  import jax.numpy as jnp


  def build(seed):
      return eqx.nn.MLP(4, 4, width_size=32, depth=1, activation=jnp.tanh, key=jax.random.key(seed))


  def field(t, state, network):
      return 3 * jax.vmap(network)(state)


  def model(module, start):
      solution = diffrax.diffeqsolve(
          diffrax.ODETerm(field),
          diffrax.Dopri5(),
          t0=0.0,
          t1=2.0,
          dt0=0.1,
          y0=start,
          args=module,
          stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-6),
          max_steps=256,
      )
      return solution.ys[-1]
