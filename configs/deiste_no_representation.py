"""Trains DEISTE without the vector of each word's soft match, as an ablation."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deiste", model={"representation": False})
