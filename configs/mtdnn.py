"""Fine-tunes an MT-DNN encoder as Pang et al. (2019) do. Name one with --config.encoder."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "bert",
        encoder="",
        model={"name": "mtdnn"},
        train={"epochs": 5},
        optimizer={"name": "adamax"},
    )
