# Unbuffered addition must count every repeat of an index.
title: add.at with repeated indices in CuPy
tags: [atomics, scatter]
library: cupy
inputs:
  values: {shape: [2048]}
  slots: {shape: [2048], dtype: int32, init: {uniform: [0, 64]}}
code: |
  def model(values, slots, xp):
      totals = xp.zeros(64, values.dtype)
      xp.add.at(totals, slots, values)
      return totals


  def vjp(cotangent, slots):
      return {"values": cotangent[slots]}
