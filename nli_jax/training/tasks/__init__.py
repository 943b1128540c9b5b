"""Defines the training tasks. Each has its data, starting weights, loss and evaluation."""
