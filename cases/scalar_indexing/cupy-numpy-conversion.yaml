# Like the founding scalar indexing error, generic host code meets a device array: CuPy refuses a silent copy.
title: np.asarray of a CuPy array
tags: [numpy]
library: cupy
inputs:
  x: {shape: [10, 5]}
gradient: false
code: |
  import numpy as np


  def model(x):
      return x - float(np.asarray(x).mean())
expect:
  mode: scalar_indexing
  component: array
  phase: forward
  match: Implicit conversion to a NumPy array is not allowed
