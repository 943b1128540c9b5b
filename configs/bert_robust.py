"""Fine-tunes an NLI checkpoint briefly on MNLI and on pairs that test sentence structure."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    # The checkpoint already knows MNLI. MNLI pairs and a low learning rate keep it from forgetting.
    return extend(
        "deberta",
        data={"name": "mnli", "made_pairs": 0.5},
        train={
            "init_from": "cross-encoder/nli-MiniLM2-L6-H768",
            "max_steps": 360,
            # It errs mostly on non-entailed made pairs, which would bias it against entailment.
            "class_weights": "entailment=3",
            "eval_every": 0,
            "average_decay": 0.999,  # This averages all steps, so it stays nearer the checkpoint.
        },
        optimizer={"learning_rate": 2e-5, "schedule": "constant", "warmup": 0.0},
    )
