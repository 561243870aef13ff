# Differentiation in Fourier space is antisymmetric, so its pullback is its own negative.
title: Spectral derivative in CuPy
tags: [fft]
library: cupy
inputs:
  x: {shape: [4, 63]}
code: |
  def model(x, xp):
      spectrum = xp.fft.rfft(x)
      waves = xp.arange(spectrum.shape[-1], dtype=x.dtype)
      return xp.fft.irfft(1j * waves * spectrum, n=x.shape[-1]).astype(x.dtype)


  def vjp(cotangent, xp):
      return {"x": -model(cotangent, xp)}
