library: cupy
inputs:
  x: {shape: [2]}
reference: raises
code: |
  def model(x):
      return x.reshape(3)
