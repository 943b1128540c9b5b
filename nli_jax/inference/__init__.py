"""Turns text into logits with a trained model, and reads and writes the model folder."""
