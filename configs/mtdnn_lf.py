"""MT-DNN with late fusion. The authors warm up for 0.3 on SciTail and 0.1 elsewhere."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("mtdnn", syntax={"fusion": "lf"}, optimizer={"warmup": 0.3})
