# XLA rewrites a strided, grouped convolution and both of its gradients into cuDNN calls.
title: Grouped convolution and average pooling in Flax Linen
tags: [convolution, pooling, cudnn, linen]
library: jax
requires: [flax]
inputs:
  images: {shape: [4, 16, 16, 8]}
compile: true
code: |
  import flax.linen as nn


  class Stage(nn.Module):
      @nn.compact
      def __call__(self, images):
          features = nn.Conv(16, (3, 3), strides=2, feature_group_count=2)(images)
          return nn.avg_pool(nn.tanh(features), (2, 2), strides=(2, 2))


  def build():
      return Stage()
