"""Defines how Yin et al. (2018) train DEISTE and its convolutional baselines."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="glove-840b",
        model={"train_vectors": True, "hidden_size": 300},
        train={"batch_size": 50, "epochs": 3, "eval_every": 100},
        optimizer={"name": "adagrad", "learning_rate": 0.01},
    )
