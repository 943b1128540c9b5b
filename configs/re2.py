"""Trains RE2 (Yang et al., 2019), a strong model with neither recurrence nor a transformer."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="glove-840b",
        model={
            "name": "re2",
            "attention_kernel": "xla",
            "train_vectors": False,
            "hidden_size": 200,
            "encoder_layers": 3,
            "dropout": 0.2,
        },
        train={"batch_size": 128, "epochs": 10, "eval_every": 92, "average_decay": 0.99},
        optimizer={"clip_norm": 5.0},
    )
