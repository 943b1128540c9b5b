"""The peers: the same models in plain PyTorch, against which nli-jax is timed."""
