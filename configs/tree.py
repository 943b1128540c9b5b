"""Trains a model that compares dependency trees. model.arcs=chain is its control."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="glove-840b",
        model={
            "name": "tree",
            "arcs": "parser",
            "hidden_size": 96,
            "relation_size": 24,
            "graph_layers": 2,
            "dropout": 0.2,
        },
        train={"epochs": 5, "average_decay": 0.995},
        optimizer={"learning_rate": 2e-3, "schedule": "linear", "warmup": 0.05, "clip_norm": 5.0},
    )
