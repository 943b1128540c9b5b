"""Trains ESIM without syntax but with ESIM+LF's hyperparameters, as a baseline for +LF and +SA."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("esim_lf", syntax={"fusion": "none"})
