"""The cases that `gpucompat new` writes."""

_DENSE = """\
title: A dense layer
library: {library}
inputs:
  x: {{shape: [16, 32]}}    # float32 and normal, unless dtype and init say otherwise
  w: {{shape: [32, 8], init: {{normal: [0, 0.2]}}}}
code: |
{code}
"""

STARTERS = {
    "jax": _DENSE.format(
        library="jax", code="  import jax.numpy as jnp\n\n  def model(x, w):\n      return jnp.tanh(x @ w)"
    ),
    "torch": _DENSE.format(
        library="torch", code="  import torch\n\n  def model(x, w):\n      return torch.tanh(x @ w)"
    ),
    "cupy": _DENSE.format(
        library="cupy",
        code="  def model(x, w, xp):  # xp is numpy on the CPU and cupy on the GPU\n      return xp.tanh(x @ w)",
    ),
    "script": """\
title: A program of your own
library: script
# It reads GPUCOMPAT_DEVICE (cpu or gpu), and may write .npy files into GPUCOMPAT_OUT.
command: [python, repro.py]
todo: put the program beside this file, name it in `command`, and remove this line
""",
}
