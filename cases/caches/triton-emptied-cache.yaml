# What the founding neural ODE report suspected: Triton trusts cache files that a full disk left empty.
title: Triton kernel over emptied cache files
tags: [cache, triton, custom-kernel]
library: torch
inputs:
  x: {shape: [1024]}
gradient: false
cache: {state: corrupt, damage: empty}
file: triton_square.py
expect:
  mode: kernel_compile
  component: triton
  phase: forward
  match: JSONDecodeError|kernel image is invalid
