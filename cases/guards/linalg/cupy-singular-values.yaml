# Singular values are unique, though the singular vectors are not.
title: Singular values in CuPy
tags: [linalg]
library: cupy
inputs:
  a: {shape: [20, 8]}
gradient: false
code: |
  def model(a, xp):
      return xp.linalg.svd(a, compute_uv=False)
