# The founding neural ODE report suspected a corrupt cache: JAX must recompile entries that are cut in half.
title: Neural ODE over a damaged compilation cache
tags: [cache, ode]
library: jax
requires: [diffrax]
inputs:
  start: {values: [2.0, 0.0]}
cache: corrupt
file: neural_ode.py
