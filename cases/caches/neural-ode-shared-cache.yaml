# The founding neural ODE report suspected the kernel cache: here several processes fill JAX's cache at once.
title: Neural ODE while other processes write the same compilation cache
tags: [cache, ode]
library: jax
requires: [diffrax]
inputs:
  start: {values: [2.0, 0.0]}
cache: shared
file: neural_ode.py
