"""Teaches an NLI checkpoint to read structure, with a short run on MNLI and parser-made pairs."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "deberta",
        data={"name": "mnli", "made_pairs": 1.0},
        train={
            "init_from": "cross-encoder/nli-MiniLM2-L6-H768",
            "max_steps": 400,
            "distillation": 1.0,  # The source has learnt MNLI already, and must only not forget it.
            "eval_every": 0,
            "average_decay": 0.99,
        },
        optimizer={"learning_rate": 5e-5, "schedule": "constant", "warmup": 0.02},
    )
