"""Trains RE2 with syntactic attention (+SA): the parser's states bias both blocks' attention."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("re2", syntax={"fusion": "sa"})
