"""DEISTE with the syntactic term in its interaction matrix."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deiste", syntax={"fusion": "sa"})
