# Two groups of two int8 channels: the second group comes out wrong on the GPU. No sum here can overflow int8.
title: int8 pointwise convolution in two groups
source: https://github.com/openxla/xla/issues/49123
library: jax
inputs:
  pixel: {values: [[[[3]], [[-1]], [[2]], [[4]]]], dtype: int8}
  image: {shape: [1, 4, 3, 3], dtype: int8, init: {uniform: [1, 6]}}
  kernel: {shape: [4, 2, 1, 1], dtype: int8, init: {uniform: [1, 6]}}
gradient: false
code: |
  from jax import lax


  def model(pixel, image, kernel):
      return [
          lax.conv_general_dilated(x, kernel, window_strides=(1, 1), padding="VALID", feature_group_count=2)
          for x in (pixel, image)
      ]
expect:
  mode: wrong_result
  component: cudnn
  operation: conv_general_dilated
