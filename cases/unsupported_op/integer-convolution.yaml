# As in the report, XLA sends every GPU convolution to cuDNN, which takes few integer forms.
title: lax.conv on int32
source: https://github.com/jax-ml/jax/issues/7637
tags: [convolution, integer]
library: jax
inputs:
  image: {shape: [1, 2, 8, 8], dtype: int32, init: {uniform: [0, 9]}}
  kernel: {shape: [3, 2, 3, 3], dtype: int32, init: {uniform: [0, 9]}}
gradient: false
code: |
  import jax


  def model(image, kernel):
      return jax.lax.conv(image, kernel, window_strides=(1, 1), padding="SAME")
expect:
  mode: unsupported_op
  component: cudnn
  phase: forward
  match: integer convolutions
