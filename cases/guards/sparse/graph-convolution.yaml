# A sparse product with repeated edges, differentiated in the edge weights and in the features.
title: Graph convolution by torch.sparse.mm
tags: [sparse]
library: torch
inputs:
  edges: {shape: [2, 200], dtype: int64, init: {uniform: [0, 32]}}
  weights: {shape: [200]}
  features: {shape: [32, 16]}
code: |
  import torch


  def model(edges, weights, features):
      adjacency = torch.sparse_coo_tensor(edges, weights, (32, 32), check_invariants=True)
      return torch.sparse.mm(adjacency.coalesce(), features)
