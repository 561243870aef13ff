# Rebuilds the Zygote report in which one element, read on purpose with scalar reads forbidden, had no gradient.
title: Gradient of one element of a 10x5 array, with host reads forbidden
tags: [founding, indexing]
library: jax
inputs:
  x: {shape: [10, 5]}
forbid_host_reads: true
code: |
  def model(x):
      # The third element in column-major order. JAX leaves it on the device.
      return x[2, 0]
