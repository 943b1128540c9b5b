"""Builds a baseline that always predicts the most common training label."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("nli_base", vectors="random", model={"name": "majority"}, train={"max_steps": 1})
