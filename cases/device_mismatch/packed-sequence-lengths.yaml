# As in the report, moving a whole batch to the GPU moves the lengths too, and they must stay on the host.
title: pack_padded_sequence with lengths on the GPU
source: https://github.com/pytorch/pytorch/issues/43227
tags: [recurrent]
library: torch
inputs:
  x: {shape: [5, 3, 4]}
  lengths: {values: [5, 3, 2], dtype: int64}
code: |
  from torch.nn.utils.rnn import pack_padded_sequence


  def model(x, lengths):
      return pack_padded_sequence(x, lengths).data
expect:
  mode: device_mismatch
  component: array
  phase: forward
  match: should be a 1D CPU int64 tensor
