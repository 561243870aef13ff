# As in the report, a nested list mixes Python numbers with device scalars, so CuPy hands it to NumPy.
title: Rotation matrix built from a list of numbers and 0-d arrays
source: https://github.com/cupy/cupy/issues/8389
tags: [numpy]
library: cupy
inputs:
  angles: {shape: [4]}
gradient: false
code: |
  def model(angles, xp):
      cos, sin = xp.cos(angles[0]), xp.sin(angles[0])
      return xp.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], dtype=angles.dtype)
expect:
  mode: scalar_indexing
  component: array
  phase: forward
  match: Implicit conversion to a NumPy array is not allowed
