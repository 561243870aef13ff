"""JAX: the model and its gradient, traced and lowered for CUDA."""
