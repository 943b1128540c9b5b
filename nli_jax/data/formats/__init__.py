"""Reads pairs and texts from CSV, TSV, JSON, XML, Parquet and Excel files, and writes results."""
