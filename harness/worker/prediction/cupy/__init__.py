"""CuPy: NumPy arrays in a wrapper that refuses what a device array refuses."""
