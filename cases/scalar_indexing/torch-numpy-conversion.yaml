# Like the founding scalar indexing error, generic host code meets a device array: NumPy cannot read a CUDA tensor.
title: np.asarray of a CUDA tensor
source: https://github.com/PaddlePaddle/PARL/issues/324
tags: [numpy]
library: torch
inputs:
  x: {shape: [10, 5]}
gradient: false
code: |
  import numpy as np


  def model(x):
      return x - float(np.median(np.asarray(x)))
expect:
  mode: scalar_indexing
  component: array
  phase: forward
  match: convert cuda:\d+ device type tensor to numpy
