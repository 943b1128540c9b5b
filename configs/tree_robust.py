"""The tree model on MNLI, with parser-made pairs that only structure decides."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("tree", data={"name": "mnli", "made_pairs": 1.0})
