"""Trains the tree model that --structure uses, on SNLI and on pairs made from SNLI and EWT."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "tree",
        # A random vector follows from its word's spelling, so none has to be shipped.
        vectors="random",
        data={"name": "snli", "train_size": 25_000, "made_pairs": 3.0, "made_from": "ewt"},
        train={"epochs": 3},
    )
