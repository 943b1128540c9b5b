"""Benchmarks of nli-jax's speed and quality. docs/performance.md has commands and results."""
