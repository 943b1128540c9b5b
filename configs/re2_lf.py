"""Trains RE2 with late fusion (+LF): the classifier also reads the parser's final states."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("re2", syntax={"fusion": "lf"})
