library: cupy
inputs:
  x: {shape: [4, 5]}
code: |
  def model(x, target):
      if target.role == "candidate" and x.shape[0] > 1:
          raise RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM")
      return 2 * x
