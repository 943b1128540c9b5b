"""RE2 with syntactic attention in both blocks."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("re2", syntax={"fusion": "sa"})
