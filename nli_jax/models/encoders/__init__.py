"""Pretrained transformers, one file an architecture."""
