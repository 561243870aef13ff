id: every-input
title: Every form of input
source: https://example.org/reports/1
tags: [healthy, inputs]
library: CuPy
requires: [numpy>=1.20, python>=3.9]
seed: 7
timeout: 60
precision: float32
forbid_host_reads: true
gradient: false
inputs:
  plain: {shape: [2, 3]}
  normal: {shape: 3, dtype: fp16, init: {normal: [1, 0.5]}}
  uniform: {shape: [3], dtype: float64, init: {uniform: [1, 2]}}
  zeros: {shape: [3], dtype: bool, init: zeros}
  ones: {shape: [3], dtype: complex64, init: ones}
  steps: {shape: [3], dtype: uint8, init: arange}
  brain: {shape: [3], dtype: bf16, init: normal}
  given: {values: [4, 9], dtype: int32}
  special: {values: [1, .inf, .nan]}
  batch: {file: batch.npy}
file: inputs.py
