# As in the report, autocast hands cuFFT float16, where it needs powers of 2; CPU autocast goes back to float32.
title: FFT of length 24 after a linear layer under float16 autocast
source: https://github.com/pytorch/pytorch/issues/93549
tags: [fft, mixed-precision]
library: torch
inputs:
  x: {shape: [4, 16]}
gradient: false
precision: float16
code: |
  import torch


  def build():
      return torch.nn.Linear(16, 24)


  def model(module, x):
      with torch.autocast(x.device.type, dtype=torch.float16):
          return torch.fft.fft(module(x)).real
expect:
  mode: unsupported_op
  component: cufft
  phase: forward
  match: powers of two
