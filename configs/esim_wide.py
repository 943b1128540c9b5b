"""ESIM without syntax, at the sizes and rates of ESIM+LF and ESIM+SA: their fair baseline."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("esim_sa", syntax={"fusion": "none"})
