"""Trains DEISTE with the settings that did best on SciTail dev. docs/results.md has the trials."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "deiste",
        model={"train_vectors": False, "dropout": 0.2},
        train={"epochs": 4, "eval_every": 236, "average_decay": 0.997},
        optimizer={"name": "adam", "learning_rate": 1e-3},
    )
