"""Where PyTorch's BERT and RoBERTa keep each of our encoder's weights."""

import re
from collections.abc import Mapping

import numpy as np

from parser_port.io.weights import Source, linear_sources

_LAYER_LINEARS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "expand": "intermediate.dense",
    "contract": "output.dense",
}
_LAYER_NORMS = {"attention_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}
BUFFERS = ("embeddings.position_ids", "embeddings.token_type_ids")  # Older versions saved these.
# A classifier's pooler and output layer. RoBERTa's head computes the same under other names.
HEADS = {
    "bert": ("pooler.dense", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
}


def plain_names(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Without the model's prefix, and with layer norms under their present names."""

    def plain(name: str) -> str:
        # DataParallel, torch.compile and Lightning each put a name of their own in front.
        name = re.sub(r"^((module|_orig_mod|model)\.)*((bert|roberta)\.)?", "", name)
        return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")

    return {plain(name): tensor for name, tensor in tensors.items()}


def _norm_sources(target: str, source: str) -> dict[str, Source]:
    return {
        f"{target}.scale": Source(f"{source}.weight"),
        f"{target}.bias": Source(f"{source}.bias"),
    }


def encoder_sources(layers: int) -> dict[str, Source]:
    """For a model whose encoder is its attribute `encoder`."""
    sources = {
        "encoder.pieces": Source("embeddings.word_embeddings.weight"),
        "encoder.positions": Source("embeddings.position_embeddings.weight"),
        "encoder.segments": Source("embeddings.token_type_embeddings.weight"),
        **_norm_sources("encoder.embedding_norm", "embeddings.LayerNorm"),
    }
    for layer in range(layers):
        for names, describe in ((_LAYER_LINEARS, linear_sources), (_LAYER_NORMS, _norm_sources)):
            for ours, theirs in names.items():
                sources |= describe(
                    f"encoder.layers.{layer}.{ours}", f"encoder.layer.{layer}.{theirs}"
                )
    return sources


def classifier_sources(layers: int, model_type: str) -> dict[str, Source]:
    pooler, output = HEADS[model_type]
    return (
        encoder_sources(layers)
        | linear_sources("pooler", pooler)
        | linear_sources("output", output)
    )
