# A window made by NumPy stays on the host, and CuPy's kernels take no host arrays.
title: CuPy array times a NumPy array
tags: [numpy]
library: cupy
inputs:
  signal: {shape: [64]}
gradient: false
code: |
  import numpy as np


  def model(signal):
      return signal * np.hanning(signal.size).astype(signal.dtype)
expect:
  mode: device_mismatch
  component: array
  phase: forward
  match: Unsupported type <class 'numpy.ndarray'>
