"""Defines the fields that every config has. fields.md describes each of them."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "seed": 0,
            "data": {
                "name": "scitail",
                "train": "",
                "dev": "",
                "test": "",
                "encoding": "",
                "train_size": 0,
                "made_pairs": 0.0,
                "made_from": "",
                "template": "",
                "ways": 0,
                "vector_norm": 0.0,
            },
            "train": {
                "batch_size": 64,
                "epochs": 1,
                "max_steps": 0,
                "patience": 0,
                "eval_every": 0,
                "log_every": 20,
                "checkpoint_every": 1000,
                "checkpoint_minutes": 0.0,
                "keep_checkpoints": 2,
                "steps_per_call": 0,
                "profile_steps": (),
                "dtype": "auto",
                "micro_batches": 1,
                "average_decay": 0.0,
                "freeze": "",
                "class_weights": "",
            },
            "optimizer": {
                "name": "adam",
                "learning_rate": 1e-3,
                "schedule": "constant",
                "warmup": 0.0,
                "beta2": 0.999,
                "weight_decay": 0.0,
                "decay_biases_and_norms": True,
                "clip_value": 0.0,
                "clip_norm": 0.0,
                "clip_tensor_norm": 0.0,
                "plateau_factor": 1.0,
            },
        }
    )
