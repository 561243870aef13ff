# Triton hands a cached cubin to the driver unchecked, so an emptied one fails on every later run.
title: Triton kernel whose cached cubin is empty
tags: [cache, triton, custom-kernel]
library: torch
inputs:
  x: {shape: [1024]}
gradient: false
cache: {state: corrupt, damage: empty, files: "*.cubin"}
file: triton_square.py
expect:
  mode: kernel_compile
  component: triton
  phase: forward
  match: kernel image is invalid
