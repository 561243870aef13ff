# cuSPARSE against SciPy, for a CSR matrix and, in the gradient, its transpose.
title: CSR matrix times a dense matrix in CuPy
tags: [sparse]
library: cupy
requires: [scipy]
inputs:
  rows: {shape: [200], dtype: int32, init: {uniform: [0, 40]}}
  columns: {shape: [200], dtype: int32, init: {uniform: [0, 32]}}
  values: {shape: [200]}
  dense: {shape: [32, 8]}
code: |
  def assemble(rows, columns, values, target):
      if target.device == "gpu":
          from cupyx.scipy import sparse
      else:
          from scipy import sparse
      return sparse.coo_matrix((values, (rows, columns)), shape=(40, 32), copy=True).tocsr()


  def model(rows, columns, values, dense, target):
      return assemble(rows, columns, values, target) @ dense


  def vjp(cotangent, rows, columns, values, dense, target):
      return {
          "values": (cotangent[rows] * dense[columns]).sum(axis=1),
          "dense": assemble(rows, columns, values, target).T @ cotangent,
      }
