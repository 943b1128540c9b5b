"""Benchmarks that measure how right a model's predictions are, rather than how fast they come."""
