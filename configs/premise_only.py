"""Trains a convolutional baseline that reads only the premise."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("convolution_base", model={"name": "one_sentence", "sentence": "premise"})
