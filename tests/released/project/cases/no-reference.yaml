library: cupy
inputs:
  x: {shape: [2]}
reference: false
code: |
  def model(x, target):
      assert target.role != "reference"
      return 2 * x
