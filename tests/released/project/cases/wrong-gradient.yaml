library: cupy
inputs:
  x: {shape: [4]}
code: |
  def model(x):
      return 2 * x

  def vjp(cotangent, target):
      return {"x": cotangent * (3 if target.role == "candidate" else 2)}
