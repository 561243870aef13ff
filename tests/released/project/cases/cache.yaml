library: cupy
inputs:
  x: {shape: [2]}
cache: {state: corrupt, damage: empty, files: "*.cubin"}
code: |
  def model(x):
      return 2 * x
