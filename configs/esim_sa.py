"""Trains ESIM with syntactic attention (+SA), with the hyperparameters of ESIM+LF."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    # The paper's scale is 1. A quarter was just ahead on SciTail dev.
    return extend("esim_lf", syntax={"fusion": "sa", "scale": 0.25})
