"""Reads AllenNLP's model archives and converts its biaffine parser."""
