# With no axis, CuPy scans a column-major `out` in memory order, not row by row.
# NumPy takes only a flat `out` here, so the CPU side reshapes its flat result.
title: cumsum over all elements into a Fortran-ordered out
source: https://github.com/cupy/cupy/issues/10241
library: cupy
inputs:
  x: {shape: [5, 7], init: {uniform: [1, 9]}}
gradient: false
code: |
  def model(x, xp, target):
      totals = xp.zeros(x.shape, dtype=x.dtype, order="F")
      if target.device == "gpu":
          xp.cumsum(x, out=totals)
      else:
          totals[...] = xp.cumsum(x).reshape(x.shape)
      return totals
expect:
  mode: wrong_result
  component: array
  operation: cupy.cumsum
