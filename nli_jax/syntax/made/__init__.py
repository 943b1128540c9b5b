"""Pairs that rules make from the trees of training sentences."""
