# Inductor fuses the transposed read with the write to the same buffer, so GPU blocks race. It takes a large batch.
title: A compiled function that transposes its argument's matrices in place
source: https://github.com/pytorch/pytorch/issues/198280
library: torch
inputs:
  tiles: {shape: [120000, 5, 5]}
gradient: false
compile: true
timeout: 300
code: |
  def model(tiles):
      flipped = tiles.swapaxes(1, 2).clone()
      tiles.copy_(flipped)
      return tiles
expect:
  mode: wrong_result
  component: inductor
  operation: torch.compile
  flaky: true
