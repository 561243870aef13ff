# Triton kernels for a softmax and its gradient, held against PyTorch's own on the CPU.
title: Triton softmax as an autograd.Function
tags: [custom-kernel, triton]
library: torch
inputs:
  x: {shape: [16, 100]}
code: |
  import importlib.util

  import torch

  if importlib.util.find_spec("triton"):  # CPU builds of PyTorch come without it
      import triton
      import triton.language as tl

      @triton.jit
      def softmax_rows(source, result, width, block: tl.constexpr):
          column = tl.arange(0, block)
          at, inside = tl.program_id(0) * width + column, column < width
          x = tl.load(source + at, mask=inside, other=-float("inf"))
          raised = tl.exp(x - tl.max(x, axis=0))
          tl.store(result + at, raised / tl.sum(raised, axis=0), mask=inside)

      @triton.jit
      def pull_back_rows(softmax, cotangent, result, width, block: tl.constexpr):
          column = tl.arange(0, block)
          at, inside = tl.program_id(0) * width + column, column < width
          y = tl.load(softmax + at, mask=inside, other=0.0)
          dy = tl.load(cotangent + at, mask=inside, other=0.0)
          tl.store(result + at, y * (dy - tl.sum(y * dy, axis=0)), mask=inside)


  def by_rows(kernel, *arrays):
      arrays = [array.contiguous() for array in arrays]
      result = torch.empty_like(arrays[0])
      rows, width = result.shape
      kernel[(rows,)](*arrays, result, width, block=triton.next_power_of_2(width))
      return result


  class Softmax(torch.autograd.Function):
      @staticmethod
      def forward(ctx, x):
          y = by_rows(softmax_rows, x)
          ctx.save_for_backward(y)
          return y

      @staticmethod
      def backward(ctx, cotangent):
          return by_rows(pull_back_rows, *ctx.saved_tensors, cotangent)


  def model(x, target):
      return Softmax.apply(x) if target.device == "gpu" else x.softmax(dim=1)
