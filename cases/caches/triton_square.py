"""A small Triton kernel, shared by the cases that damage Triton's cache."""

import importlib.util

import torch

BLOCK = 256

if importlib.util.find_spec("triton"):  # CPU builds of PyTorch come without it
    import triton
    import triton.language as tl

    @triton.jit
    def square(source, result, block: tl.constexpr):
        at = tl.program_id(0) * block + tl.arange(0, block)
        value = tl.load(source + at)
        tl.store(result + at, value * value)


def model(x, target):
    if target.device == "cpu":
        return x * x
    result = torch.empty_like(x)
    square[(x.numel() // BLOCK,)](x, result, block=BLOCK)
    return result
