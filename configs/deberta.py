"""Fine-tunes a DeBERTa-v3 already trained on SNLI and MNLI, as a current stand-in for MT-DNN."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "bert",
        train={
            "init_from": "cross-encoder/nli-deberta-v3-xsmall",
            "epochs": 1,
            "eval_every": 123,
            # The token embeddings are two thirds of the weights, and few of them are ever read.
            "freeze": "encoder.pieces",
        },
        optimizer={
            "name": "adam",
            "decay_biases_and_norms": False,
            "clip_value": 0.0,
            "clip_tensor_norm": 0.0,
            "clip_norm": 1.0,
        },
    )
