# Real transforms there and back, with one side of prime length.
title: Circular 2-D convolution by FFT
tags: [fft, convolution]
library: jax
inputs:
  image: {shape: [3, 31, 24]}
  kernel: {shape: [31, 24]}
compile: true
code: |
  import jax.numpy as jnp


  def model(image, kernel):
      return jnp.fft.irfft2(jnp.fft.rfft2(image) * jnp.fft.rfft2(kernel), s=kernel.shape)
