"""Implements the pretrained transformers, with one file for each architecture."""
