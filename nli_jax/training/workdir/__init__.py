"""Manages a run's folder: its lock, config, logs, checkpoints and results."""
