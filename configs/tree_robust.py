"""Trains the tree model on MNLI and on generated pairs that test sentence structure."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("tree", data={"name": "mnli", "made_pairs": 1.0})
