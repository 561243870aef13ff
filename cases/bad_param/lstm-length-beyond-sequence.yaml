# The founding LSTM report's error, reached from JAX: cuDNN refuses a length that the CPU form clamps.
title: cuDNN LSTM with a length beyond the sequence
tags: [recurrent, cudnn]
library: jax
inputs:
  x: {shape: [2, 4, 10]}
  lengths: {values: [4, 9], dtype: int32}
file: cudnn_lstm.py
expect:
  mode: bad_param
  component: cudnn
  match: CUDNN_STATUS_BAD_PARAM
