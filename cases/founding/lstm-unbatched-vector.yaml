# Rebuilds the Flux report in which cuDNN refused the gradient of an LSTM on one vector; here it must pass.
title: Gradient of an LSTM step on one unbatched vector
tags: [founding, recurrent, linen]
library: jax
requires: [flax]
inputs:
  x: {shape: [10]}
  cell: {shape: [16]}
  hidden: {shape: [16], init: {uniform: [-1, 1]}}
code: |
  import flax.linen as nn


  def build():
      return nn.LSTMCell(features=16)


  def model(module, x, cell, hidden):
      _, output = module((cell, hidden), x)
      return output.sum()
