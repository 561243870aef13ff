library: cupy
inputs:
  x: {shape: [2]}
gradient: false
code: |
  import pathlib

  def model(x, target):
      if target.role == "candidate" and not pathlib.Path("struck").exists():
          pathlib.Path("struck").touch()
          raise RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED")
      return x
