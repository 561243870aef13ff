# Module.to moves parameters and buffers, and leaves a tensor that is a plain attribute on the host.
title: Module with a tensor that is not a registered buffer
tags: [module]
library: torch
inputs:
  x: {shape: [4, 8]}
code: |
  import torch


  class Positioned(torch.nn.Module):
      def __init__(self):
          super().__init__()
          self.linear = torch.nn.Linear(8, 8)
          self.positions = torch.linspace(0, 1, 8)

      def forward(self, x):
          return self.linear(x + self.positions)


  def build():
      return Positioned()
expect:
  mode: device_mismatch
  component: array
  phase: forward
  match: Expected all tensors to be on the same device
