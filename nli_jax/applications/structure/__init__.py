"""Corrects a checkpoint's answers from parse trees, without training it."""
