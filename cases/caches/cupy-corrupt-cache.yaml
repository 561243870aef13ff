# CuPy checks each cached kernel against its hash, so it recompiles one that is cut in half.
title: CuPy kernel over a damaged kernel cache
tags: [cache, custom-kernel]
library: cupy
inputs:
  x: {shape: [1024]}
gradient: false
cache: corrupt
code: |
  def model(x, xp, target):
      if target.device == "cpu":
          return x / (1 + abs(x))
      return xp.ElementwiseKernel("T x", "T y", "y = x / (1 + abs(x))", "softsign")(x)
