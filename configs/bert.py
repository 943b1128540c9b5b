"""Fine-tunes BERT with the hyperparameters of Pang et al. (2019)."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        encoder="google-bert/bert-base-uncased",
        data={"max_pieces": 128},
        model={"name": "bert", "pooled_dropout": 0.1},
        train={"batch_size": 32, "epochs": 4, "rematerialize": False},
        optimizer={
            "name": "bert_adam",
            "learning_rate": 5e-5,
            "schedule": "linear",
            "warmup": 0.1,
            "weight_decay": 0.01,
            "clip_value": 1.0,
            "clip_tensor_norm": 1.0,
        },
    )
