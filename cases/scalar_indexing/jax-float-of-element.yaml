# JAX's form of the founding scalar indexing error: float() of one element copies it to the host.
title: float() of a JAX array element, with host reads forbidden
tags: [indexing]
library: jax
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
  match: device-to-host transfer
