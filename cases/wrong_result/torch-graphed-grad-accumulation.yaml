# The first backward pass leaves .grad pointing at the graph's own buffer, and the next replay overwrites it.
# The CPU has no graphs, and runs the plain module.
title: Gradients summed over micro-batches through make_graphed_callables
source: https://github.com/pytorch/pytorch/issues/181723
library: torch
inputs:
  batches: {shape: [3, 8, 16]}
gradient: false
code: |
  import torch
  from torch import nn


  def build():
      return nn.Sequential(nn.Linear(16, 12), nn.Tanh(), nn.Linear(12, 4))


  def model(module, batches, target):
      module.requires_grad_()
      with torch.enable_grad():
          if target.device == "gpu":
              module = torch.cuda.make_graphed_callables(module, (torch.zeros_like(batches[0]),))
          module.zero_grad(set_to_none=True)
          for batch in batches:
              module(batch).square().mean().backward()
      return {name: weight.grad.clone() for name, weight in module.named_parameters()}
expect:  # every single operation is right, so none is named
  mode: wrong_result
  phase: forward
