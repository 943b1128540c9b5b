"""Fine-tunes BERT with syntactic attention (+SA): the parser's states bias self-attention."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("bert", syntax={"fusion": "sa"})
