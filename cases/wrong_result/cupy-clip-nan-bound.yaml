# NumPy lets a NaN limit spread into the result. CuPy ignores such a limit.
title: clip with a NaN among the limits
source: https://github.com/cupy/cupy/issues/9031
library: cupy
inputs:
  x: {shape: [6, 4]}
  low: {values: [-0.5, .nan, -1.0, .nan]}
  high: {values: [0.5, 1.0, .nan, .nan]}
gradient: false
code: |
  def model(x, low, high, xp):
      return xp.clip(x, low, high)
expect:
  mode: wrong_result
  component: array
  operation: cupy.clip
  symptom: nonfinite
