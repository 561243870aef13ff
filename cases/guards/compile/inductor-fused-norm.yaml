# Inductor writes Triton for the GPU and C++ for the CPU, and both must agree with eager mode.
title: Gated RMS norm under torch.compile
tags: [compile, inductor, normalisation]
library: torch
inputs:
  x: {shape: [16, 96]}
  gate: {shape: [16, 96]}
compile: true
timeout: 300
code: |
  def model(x, gate):
      return x * (x.square().mean(dim=1, keepdim=True) + 1e-6).rsqrt() * gate.sigmoid()
