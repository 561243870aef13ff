# Without autodiff or a vjp, the gradient of this smooth layer comes from finite differences.
title: Dense layer and softmax in CuPy
tags: [dense]
library: cupy
inputs:
  x: {shape: [8, 16]}
  weights: {shape: [16, 10], init: {normal: [0, 0.25]}}
code: |
  def model(x, weights, xp):
      scores = xp.exp(x @ weights)
      return scores / scores.sum(axis=1, keepdims=True)
