"""ESIM with syntactic attention. It has ESIM+LF's sizes and rates."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("esim_lf", syntax={"fusion": "sa"})
