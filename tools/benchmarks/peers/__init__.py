"""Sets PyTorch and Keras on JAX beside Tenon. `__main__.py` says how to run it."""
