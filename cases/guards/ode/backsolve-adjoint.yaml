# The continuous adjoint solves a second ODE backwards in time; fixed steps keep both devices on one grid.
title: Lotka-Volterra gradient by the continuous adjoint
tags: [ode]
library: jax
requires: [diffrax]
inputs:
  start: {shape: [2], init: {uniform: [0.5, 2]}}
  rates: {shape: [4], init: {uniform: [0.5, 1.5]}}
code: |
  import diffrax
  import jax.numpy as jnp


  def field(t, state, rates):
      prey, predators = state
      return state * jnp.stack([rates[0] - rates[1] * predators, rates[2] * prey - rates[3]])


  def model(start, rates):
      solution = diffrax.diffeqsolve(
          diffrax.ODETerm(field),
          diffrax.Heun(),
          t0=0.0,
          t1=2.0,
          dt0=0.0625,
          y0=start,
          args=rates,
          adjoint=diffrax.BacksolveAdjoint(),
      )
      return solution.ys[-1]
