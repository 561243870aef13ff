# cuSOLVER against LAPACK, with the adjoint solve as a gradient written by hand.
title: Linear solve in CuPy with its adjoint
tags: [linalg]
library: cupy
inputs:
  b: {shape: [16, 4]}
code: |
  import numpy as np


  def prepare(rng):
      return {"a": (rng.standard_normal((16, 16)) + 10 * np.eye(16)).astype("float32")}


  def model(a, b, xp):
      return xp.linalg.solve(a, b)


  def vjp(cotangent, a, b, xp):
      adjoint = xp.linalg.solve(a.T, cotangent)
      return {"a": -adjoint @ xp.linalg.solve(a, b).T, "b": adjoint}
