"""Builds tables and learning curves from the records of runs."""
