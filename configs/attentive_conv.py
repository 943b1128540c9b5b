"""Trains AttentiveConvNet (Yin and Schütze, 2017), which is DEISTE's attentive convolution."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deiste", model={"dynamic": False, "position": False})
