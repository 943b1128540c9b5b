"""Trains DEISTE with syntactic attention (+SA): the parser's states bias word interactions."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deiste", syntax={"fusion": "sa"})
