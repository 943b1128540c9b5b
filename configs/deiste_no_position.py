"""Trains DEISTE without the position of each word's best match, as an ablation."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deiste", model={"position": False})
