"""Fine-tunes MT-DNN with late fusion (+LF). Pang et al.'s warmup is 0.3 on SciTail, else 0.1."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend("mtdnn", syntax={"fusion": "lf"}, optimizer={"warmup": 0.3})
