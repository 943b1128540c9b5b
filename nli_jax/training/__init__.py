"""Trains any task with one shared training step, loop and checkpoint format."""
