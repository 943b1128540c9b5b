"""Fine-tunes BERT with late fusion (+LF): the classifier also reads the parser's final states."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("bert", syntax={"fusion": "lf"})
