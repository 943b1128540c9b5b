"""Checks and times nli-jax on an accelerator, or compiles it for a GPU that is not present."""
