"""Fine-tunes an NLI checkpoint as a classifier, on a file of about a hundred labelled texts."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "deberta",
        data={"name": "", "template": "This is about {}."},
        # A dev split of ten texts is too small to choose a step, so only the last is evaluated.
        train={"batch_size": 8, "epochs": 10, "eval_every": 1_000_000, "average_decay": 0.9},
        optimizer={"learning_rate": 1e-4},
    )
