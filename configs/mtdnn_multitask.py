"""Trains an MT-DNN encoder from BERT. data.name=glue gives the original's eight tasks."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        encoder="google-bert/bert-base-uncased",
        data={"name": "snli,mnli,scitail", "max_pieces": 512},
        model={"name": "mtdnn_multitask", "pair_head": "san", "head_dropout": 0.1},
        train={"batch_size": 32, "epochs": 5, "rematerialize": False},
        optimizer={
            "name": "adamax",
            "learning_rate": 5e-5,
            "schedule": "linear",
            "warmup": 0.1,
            "weight_decay": 0.01,
            "clip_norm": 1.0,
        },
    )
