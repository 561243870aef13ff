library: jax
inputs:
  x: {shape: [3]}
compile: true
gradient: {order: 2, mode: forward}
code: |
  def model(x):
      return x * x * x
