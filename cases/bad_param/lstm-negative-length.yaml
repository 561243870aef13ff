# The founding LSTM report's error, reached from JAX: cuDNN refuses a length of -1 that the CPU form masks out.
title: cuDNN LSTM with a negative length
tags: [recurrent, cudnn]
library: jax
inputs:
  x: {shape: [2, 4, 10]}
  lengths: {values: [4, -1], dtype: int32}
file: cudnn_lstm.py
expect:
  mode: bad_param
  component: cudnn
  match: CUDNN_STATUS_BAD_PARAM
