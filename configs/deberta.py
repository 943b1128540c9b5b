"""Fine-tunes a DeBERTa-v3 that knows SNLI and MNLI: the route of MT-DNN, with a current model."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "bert",
        train={
            "init_from": "cross-encoder/nli-deberta-v3-xsmall",
            "epochs": 1,
            "eval_every": 123,
            "freeze": "encoder.pieces",  # Two thirds of the weights, of which few are ever read.
        },
        optimizer={
            "name": "adam",
            "decay_biases_and_norms": False,
            "clip_value": 0.0,
            "clip_tensor_norm": 0.0,
            "clip_norm": 1.0,
        },
    )
