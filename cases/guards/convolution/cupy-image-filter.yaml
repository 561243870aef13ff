# cupyx.scipy.ndimage generates its own kernels, and must treat the borders as SciPy does.
title: Image convolution with reflected borders, against SciPy
tags: [convolution]
library: cupy
requires: [scipy]
inputs:
  image: {shape: [32, 48]}
  weights: {shape: [3, 5]}
gradient: false
code: |
  def model(image, weights, target):
      if target.device == "gpu":
          from cupyx.scipy import ndimage
      else:
          from scipy import ndimage
      return ndimage.convolve(image, weights, mode="reflect")
