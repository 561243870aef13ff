library: pytorch
todo: fill in the model
inputs:
  x: {shape: [2], dtype: torch.float32}
compile: {fullgraph: true}
cache: warm
precision: bf16
code: |
  def model(x):
      return x
