"""Trains DEISTE as its released code defines it. model.wiring=paper follows the paper instead."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "convolution_base",
        # DEISTE compares words by raw dot products. GloVe's are so large, even for unrelated words,
        # that they hide which words have a match.
        data={"vector_norm": 2.5},
        model={
            "name": "deiste",
            "attention_kernel": "xla",
            "position_size": 50,
            "position_table_size": 50,
            "wiring": "released",
            "dynamic": True,
            "representation": True,
            "position": True,
            "dropout": 0.0,
        },
    )
