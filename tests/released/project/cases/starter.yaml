title: A dense layer
library: cupy
inputs:
  x: {shape: [16, 32]}    # float32 and normal, unless dtype and init say otherwise
  w: {shape: [32, 8], init: {normal: [0, 0.2]}}
code: |
  def model(x, w, xp):  # xp is numpy on the CPU and cupy on the GPU
      return xp.tanh(x @ w)
