# CuPy's form of the founding scalar indexing error: float() of one element waits for the GPU.
title: float() of a CuPy array element, with host reads forbidden
tags: [indexing]
library: cupy
inputs:
  x: {shape: [10, 5]}
gradient: false
forbid_host_reads: true
code: |
  def model(x):
      return x * float(x[2, 0])
expect:
  mode: scalar_indexing
  component: array
  phase: forward
