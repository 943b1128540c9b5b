"""Trains DA+SA with noise in place of the parser's states, as a control."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("da_sa", syntax={"noise": True})
