"""Computes and caches the parser features that models read, and makes pairs from parse trees."""
