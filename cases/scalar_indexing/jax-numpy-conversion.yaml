# Like the founding scalar indexing error, generic host code meets a device array: NumPy fetches all of it.
title: np.asarray of a JAX array, with host reads forbidden
tags: [numpy]
library: jax
inputs:
  x: {shape: [10, 5]}
gradient: false
forbid_host_reads: true
code: |
  import numpy as np


  def model(x):
      squares = np.asarray(x * x)
      return x / squares.max()
expect:
  mode: scalar_indexing
  component: array
  phase: forward
  match: device-to-host transfer
