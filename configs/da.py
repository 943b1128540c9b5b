"""Trains decomposable attention (DA) with the hyperparameters of Pang et al. (2019)."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="glove-6b",
        model={
            "name": "da",
            "attention_kernel": "xla",
            "train_vectors": False,
            "projection_size": 200,
            "attend_sizes": (295, 200),
            "attend_dropout": 0.2939,
            "compare_sizes": (108, 200),
            "compare_dropout": 0.3441,
            "aggregate_sizes": (172,),
            "aggregate_dropout": 0.5351,
        },
        train={"epochs": 140, "patience": 20},
        optimizer={"learning_rate": 3.1378e-4, "clip_value": 5.0},
    )
