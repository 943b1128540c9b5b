"""Checks whether an answer is supported by its sources, sentence by sentence."""
