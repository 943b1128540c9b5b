"""BERT with the syntactic term as a bias in self-attention."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("bert", syntax={"fusion": "sa"})
