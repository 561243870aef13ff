# As in the report, irfft should ignore the imaginary part of the zero frequency, and at this length cuFFT does not.
title: irfft of 8,192 points with an imaginary zero frequency
source: https://github.com/pytorch/pytorch/issues/154496
tags: [fft]
library: torch
inputs:
  real: {shape: [4097]}
  imaginary: {shape: [4097], init: {normal: [5, 1]}}
gradient: false
code: |
  import torch


  def model(real, imaginary):
      return torch.fft.irfft(torch.complex(real, imaginary), n=8192)
expect:
  mode: wrong_result
  component: cufft
  operation: aten._fft_c2r
  phase: forward
  diffs: [output]
