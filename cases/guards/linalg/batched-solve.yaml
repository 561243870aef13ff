# Batched LU factorisation, through a solve and a log determinant.
title: Batched solve and slogdet
tags: [linalg]
library: torch
inputs:
  b: {shape: [6, 12, 3]}
code: |
  import numpy as np
  import torch


  def prepare(rng):
      return {"a": (rng.standard_normal((6, 12, 12)) + 8 * np.eye(12)).astype("float32")}


  def model(a, b):
      return torch.linalg.solve(a, b), torch.linalg.slogdet(a).logabsdet
