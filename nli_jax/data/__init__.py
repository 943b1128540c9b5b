"""Reads labelled pairs from files and named data sets, and groups them into batches."""
