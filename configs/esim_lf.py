"""Trains ESIM with late fusion (+LF), and Pang et al.'s larger classifier and rates for it."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "esim",
        syntax={"fusion": "lf"},
        model={"output_sizes": (2000, 300), "dropout": 0.2793, "output_dropout": 0.3391},
        optimizer={"learning_rate": 6.1105e-4},
    )
