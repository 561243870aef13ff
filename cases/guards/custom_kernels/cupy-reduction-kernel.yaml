# A generated reduction over one axis, with its gradient written by hand.
title: Row norms by a ReductionKernel
tags: [custom-kernel]
library: cupy
inputs:
  x: {shape: [12, 700]}
code: |
  def model(x, xp, target):
      if target.device == "cpu":
          return xp.linalg.norm(x, axis=1)
      norms = xp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "row_norms")
      return norms(x, axis=1)


  def vjp(cotangent, x, xp, target):
      return {"x": x * (cotangent / model(x, xp, target))[:, None]}
