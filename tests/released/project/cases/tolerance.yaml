library: cupy
inputs:
  x: {shape: [3]}
tolerance: {rtol: 0.1, atol: 0.01}
code: |
  def model(x, target):
      return x * (1.01 if target.role == "candidate" else 1)
