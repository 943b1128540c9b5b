"""Trains a convolutional baseline that reads only the hypothesis."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("premise_only", model={"sentence": "hypothesis"})
