# A function of a matrix does not depend on the signs of the eigenvectors, which differ between solvers.
title: Matrix logarithm by eigh, with well-separated eigenvalues
tags: [linalg]
library: torch
inputs:
  noise: {shape: [8, 8], init: {normal: [0, 0.05]}}
code: |
  import torch


  def model(noise):
      spread = torch.arange(1, 9, dtype=noise.dtype, device=noise.device)
      values, vectors = torch.linalg.eigh(torch.diag(spread) + noise + noise.T)
      return (vectors * values.log()) @ vectors.T
