"""Draws a model's attention between two sentences, and their dependency trees."""
