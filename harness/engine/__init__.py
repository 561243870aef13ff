"""Runs one case: worker processes, GPUs, caches, environments, and the attempt policy."""
