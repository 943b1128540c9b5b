"""Trains DEISTE without its parameter-dynamic convolution, as an ablation."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deiste", model={"dynamic": False})
