"""Finds, reads and looks up pretrained word vectors."""
