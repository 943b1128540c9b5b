"""Scores predictions against gold labels, and compares models."""
