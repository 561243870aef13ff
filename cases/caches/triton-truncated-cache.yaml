# What the founding neural ODE report suspected: Triton trusts cache files that are cut in half, and fails on every run.
title: Triton kernel over cache files cut in half
tags: [cache, triton, custom-kernel]
library: torch
inputs:
  x: {shape: [1024]}
gradient: false
cache: corrupt
file: triton_square.py
expect:
  # The cache also holds Triton's compiled driver module, and loading half of a shared library is a bus error.
  - mode: crash
    phase: forward
    match: SIGBUS|Bus error
  - mode: kernel_compile
    component: triton
    phase: forward
    match: JSONDecodeError|kernel image is invalid
