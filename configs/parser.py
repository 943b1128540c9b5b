"""Trains the bundled tagger and parser. For your treebank, set data.train, .dev and .test."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "base",
        data={"name": "ewt"},
        vectors="glove-840b",
        model={
            "name": "parser",
            "dropout": 0.25,
            "lexicon": {"min_count": 5, "vector_words": 60_000, "vector_size": 100},
            "tagger": {"word_size": 64, "hidden_size": 128, "layers": 2},
            "parser": {
                "word_size": 64,
                "tag_size": 32,
                "hidden_size": 200,
                "layers": 3,
                "arc_size": 256,
                "label_size": 64,
            },
        },
        train={"batch_size": 64, "epochs": 28, "eval_every": 392, "dtype": "float32"},
        optimizer={
            "learning_rate": 3e-3,
            "schedule": "linear",
            "warmup": 0.02,
            "beta2": 0.95,
            "clip_norm": 5.0,
        },
    )
