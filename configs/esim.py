"""Trains ESIM with the hyperparameters of Pang et al. (2019)."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        vectors="glove-840b",
        model={
            "name": "esim",
            "attention_kernel": "xla",
            "train_vectors": True,
            "encoder_size": 300,
            "encoder_layers": 1,
            "enhance_sizes": (300,),
            "inference_size": 300,
            "inference_layers": 1,
            "output_sizes": (300,),
            "dropout": 0.5,
            "output_dropout": 0.5,
        },
        train={"epochs": 75, "patience": 5},
        optimizer={"learning_rate": 4e-4, "clip_norm": 10.0, "plateau_factor": 0.5},
    )
