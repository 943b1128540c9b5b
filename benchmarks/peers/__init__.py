"""The same models in plain PyTorch. Nothing here imports JAX."""
