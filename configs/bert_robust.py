"""Teaches an NLI checkpoint to read structure, with a short run on MNLI and parser-made pairs."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    # The source has learnt MNLI already: real pairs and small steps keep it from forgetting.
    return extend(
        "deberta",
        data={"name": "mnli", "made_pairs": 0.5},
        train={
            "init_from": "cross-encoder/nli-MiniLM2-L6-H768",
            "max_steps": 360,
            # Made pairs surprise it only when they are not entailed, which would bias it that way.
            "class_weights": "entailment=3",
            "eval_every": 0,
            "average_decay": 0.999,  # The mean over all steps, which stays nearer to the source.
        },
        optimizer={"learning_rate": 2e-5, "schedule": "constant", "warmup": 0.0},
    )
