"""PyTorch: real CPU tensors, each marked with where it would live."""
