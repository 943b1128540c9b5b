"""Fine-tunes the DeBERTa-v3 of the deberta config with late fusion (+LF)."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("deberta", syntax={"fusion": "lf"})
