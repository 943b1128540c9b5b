"""Trains a small DA+SA on generated pairs, as a demonstration that needs no download."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "da_sa",
        data={"name": "demonstration"},
        vectors="random",
        model={
            "projection_size": 64,
            "attend_sizes": (64,),
            "attend_dropout": 0.1,
            "compare_sizes": (128, 64),
            "compare_dropout": 0.1,
            "aggregate_sizes": (64,),
            "aggregate_dropout": 0.1,
        },
        train={"epochs": 5},
        optimizer={"learning_rate": 2e-3},
    )
