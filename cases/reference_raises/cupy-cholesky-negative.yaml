# NumPy raises LinAlgError; CuPy does not look at cuSOLVER's status and returns NaN.
title: Cholesky factor of a negative definite matrix
tags: [linalg]
library: cupy
inputs:
  a: {values: [[-2.0, 0.5], [0.5, -3.0]]}
gradient: false
reference: raises
code: |
  def model(a, xp):
      return xp.linalg.cholesky(a)
expect:
  mode: wrong_result
  component: cusolver
  operation: cupy.linalg.cholesky
