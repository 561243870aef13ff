# A strided 3-D convolution and its transpose, as in a volumetric autoencoder.
title: Conv3d followed by ConvTranspose3d
tags: [convolution, cudnn]
library: torch
inputs:
  volumes: {shape: [2, 4, 8, 8, 8]}
code: |
  from torch import nn


  def build():
      return nn.Sequential(
          nn.Conv3d(4, 8, 3, stride=2, padding=1),
          nn.Tanh(),
          nn.ConvTranspose3d(8, 4, 3, stride=2, padding=1, output_padding=1),
      )
