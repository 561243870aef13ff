# Sequences of unequal length take cuDNN's packed path, which must ignore the padding.
title: Elman RNN over packed sequences
tags: [recurrent, cudnn]
library: torch
inputs:
  x: {shape: [9, 4, 8]}
code: |
  import torch
  from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


  def build():
      return torch.nn.RNN(8, 16)


  def model(module, x):
      packed, last = module(pack_padded_sequence(x, [6, 9, 1, 4], enforce_sorted=False))
      return pad_packed_sequence(packed)[0], last
