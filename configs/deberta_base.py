"""Fine-tunes the upper six layers of a DeBERTa-v3-base already trained on MNLI, FEVER and ANLI."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    # The backward pass stops at the lowest weight that trains, which saves a third of the work.
    # Every layer reads the relative position embeddings, so those are frozen too.
    return extend(
        "deberta",
        train={
            "init_from": "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
            "freeze": (
                "encoder.pieces,encoder.embedding_norm,encoder.distance*,encoder.layers.[0-5]"
            ),
        },
        optimizer={"learning_rate": 4e-5},
    )
