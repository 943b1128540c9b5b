"""Converts AllenNLP, Hugging Face and MT-DNN checkpoints, and exports models to Transformers."""
