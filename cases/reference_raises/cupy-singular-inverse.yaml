# As in the report, NumPy raises LinAlgError and CuPy returns values that are not finite.
title: Inverse of a singular matrix
source: https://github.com/cupy/cupy/issues/8833
tags: [linalg]
library: cupy
inputs:
  a: {values: [[1.0, 2.0], [2.0, 4.0]]}
gradient: false
reference: raises
code: |
  def model(a, xp):
      return xp.linalg.inv(a)
expect:
  mode: wrong_result
  component: cusolver
  operation: cupy.linalg.inv
