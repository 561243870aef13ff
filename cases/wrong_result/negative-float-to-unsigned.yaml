# As in the report, a cast that C leaves undefined wraps round in NumPy on x86 and gives 0 in CuPy.
title: Negative floats cast to uint32
source: https://github.com/cupy/cupy/issues/8893
tags: [cast, integer]
library: cupy
inputs:
  x: {values: [-1.0, -7.0, 3.0]}
gradient: false
code: |
  def model(x, xp):
      return x.astype(xp.uint32)
expect:
  mode: wrong_result
  component: array
  operation: cupy.ndarray.astype
  phase: forward
  diffs: [output]
