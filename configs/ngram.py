"""Trains a baseline on the n-gram overlap of premise and hypothesis (Khot et al., 2018)."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="random",
        model={"name": "ngram", "output_sizes": (3, 2), "dropout": 0.2},
        train={"batch_size": 16, "epochs": 8},
        optimizer={"schedule": "halving"},
    )
