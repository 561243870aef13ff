library: cupy
seed: 3
inputs:
  x: {shape: [4, 5]}
gradient: false
code: |
  def model(x, target):
      return 2 * x * (1.5 if target.role == "candidate" else 1)
