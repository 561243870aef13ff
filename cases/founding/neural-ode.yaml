# Rebuilds the Julia report in which a neural ODE's gradient failed at random in kernel compilation; here it must pass.
title: Gradient of a 2-50-2 neural ODE, by Tsit5 with adaptive steps
tags: [founding, ode, nnx]
library: jax
requires: [flax, diffrax]
inputs:
  start: {values: [2.0, 0.0]}
code: |
  import diffrax
  import jax.numpy as jnp
  from flax import nnx


  def build(seed):
      rngs = nnx.Rngs(seed)
      return nnx.Sequential(nnx.Linear(2, 50, rngs=rngs), jnp.tanh, nnx.Linear(50, 2, rngs=rngs))


  def field(t, state, parts):
      return nnx.merge(*parts)(state)


  def model(module, start):
      solution = diffrax.diffeqsolve(
          diffrax.ODETerm(field),
          diffrax.Tsit5(),
          t0=0.0,
          t1=1.5,
          dt0=0.1,
          y0=start,
          args=nnx.split(module),
          saveat=diffrax.SaveAt(ts=jnp.linspace(0.0, 1.5, 16, dtype=start.dtype)),
          stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-6),
          adjoint=diffrax.RecursiveCheckpointAdjoint(),
          max_steps=256,
      )
      return solution.ys
