"""Runs sweeps, keeps a record of each run, and builds reports from the records."""
