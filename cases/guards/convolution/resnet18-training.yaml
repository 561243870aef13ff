# Twenty convolutions with ReLU kinks and batch statistics amplify rounding, and must still pass.
title: ResNet-18 in training mode
tags: [touchy, convolution, normalisation, cudnn]
library: torch
inputs:
  images: {shape: [8, 3, 32, 32]}
code: |
  from torch import nn


  def normed_conv(before, after, size, stride=1):
      conv = nn.Conv2d(before, after, size, stride, padding=size // 2, bias=False)
      return nn.Sequential(conv, nn.BatchNorm2d(after))


  class Block(nn.Module):
      def __init__(self, before, after, stride=1):
          super().__init__()
          self.first = normed_conv(before, after, 3, stride)
          self.second = normed_conv(after, after, 3)
          self.shortcut = nn.Identity() if stride == 1 else normed_conv(before, after, 1, stride)

      def forward(self, x):
          return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


  def build():
      layers = [normed_conv(3, 64, 7, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, padding=1)]
      layers += [Block(64, 64), Block(64, 64)]
      for width in (128, 256, 512):
          layers += [Block(width // 2, width, stride=2), Block(width, width)]
      return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))
