"""Trains DGEM (Khot et al., 2018), with graphs from the parser's trees in place of Open IE's."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="glove-840b",
        model={
            "name": "dgem",
            "train_vectors": False,
            "projection_size": 100,
            "encoder_size": 100,
            "relation_size": 10,
            "dropout": 0.5,
        },
        train={"batch_size": 32, "epochs": 8},
        optimizer={"schedule": "halving", "clip_norm": 5.0},
    )
