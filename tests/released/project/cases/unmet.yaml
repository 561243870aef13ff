library: cupy
requires: numpy<1
inputs:
  x: {shape: [2]}
code: |
  def model(x):
      return x
