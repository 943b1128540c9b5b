"""Defines the fields that the config of every NLI model has."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "base",
        data={"max_tokens": 256, "columns": "", "labels": ""},
        syntax={
            "fusion": "none",
            "parser": "bundled",
            "scale": 1.0,
            "learn_scale": False,
            "noise": False,
        },
        train={"init_from": ""},
    )
