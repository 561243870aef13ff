# cuDNN's fused attention, held against XLA's plain form on the CPU.
title: Causal cuDNN attention in bfloat16
tags: [attention, cudnn, mixed-precision]
library: jax
requires: ["jax>=0.5"]
inputs:
  q: {shape: [2, 64, 2, 64], dtype: bfloat16}
  k: {shape: [2, 64, 2, 64], dtype: bfloat16}
  v: {shape: [2, 64, 2, 64], dtype: bfloat16}
code: |
  import jax

  attend = jax.jit(jax.nn.dot_product_attention, static_argnames=("is_causal", "implementation"))


  def model(q, k, v, target):
      # cuDNN has 16-bit kernels only.
      fused = target.device == "gpu" and q.dtype.itemsize == 2
      return attend(q, k, v, is_causal=True, implementation="cudnn" if fused else "xla")
