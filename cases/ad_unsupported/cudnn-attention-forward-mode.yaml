# JAX wraps cuDNN's fused attention in a custom_vjp, which has no forward-mode rule.
title: Forward-mode derivative of cuDNN attention in JAX
tags: [attention, cudnn, forward-mode]
library: jax
requires: ["jax>=0.5"]
inputs:
  q: {shape: [2, 64, 2, 64], dtype: bfloat16}
  k: {shape: [2, 64, 2, 64], dtype: bfloat16}
  v: {shape: [2, 64, 2, 64], dtype: bfloat16}
gradient: {mode: forward}
code: |
  import jax


  def model(q, k, v, target):
      implementation = "cudnn" if target.device == "gpu" else "xla"
      return jax.nn.dot_product_attention(q, k, v, implementation=implementation)
expect:
  mode: ad_unsupported
  component: autodiff
  phase: gradient
  match: forward-mode autodiff \(jvp\) to a custom_vjp
