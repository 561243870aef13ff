# NumPy raises IndexError; CuPy wraps the index round and returns a value.
title: Integer array index beyond the end
tags: [indexing]
library: cupy
inputs:
  x: {shape: [5]}
  ids: {values: [1, 7], dtype: int64}
gradient: false
reference: raises
code: |
  def model(x, ids):
      return x[ids]
expect:
  mode: wrong_result
  component: array
  operation: cupy.ndarray.__getitem__
