"""Trains DA with syntactic attention (+SA): the parser's states bias the attention scores."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("da", syntax={"fusion": "sa"}, train={"patience": 25})
