"""Transformers' `config.json` to our sizes and back, by the table of architectures."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.models.encoders.parts import ACTIVATIONS
from nli_jax.models.encoders.table import ARCHITECTURES
from parser_port.errors import InputError

_OURS_ALONE = ("reads_segments", "local_layers", "rope_type")


def _require(field: str, found: Any, values: list[Any], origin: object) -> None:
    if found not in values:
        raise InputError(
            f"{origin} has {field} {found!r}, which is not supported. "
            f"It must be {' or '.join(map(repr, values))}."
        )


def encoder_sizes(config: Mapping[str, Any], origin: object) -> EncoderSizes:
    """Refuses, by its name, an option that would change what Transformers computes."""
    _require("model_type", name := config.get("model_type", "bert"), list(ARCHITECTURES), origin)
    kind = ARCHITECTURES[name]
    names = {f.name: kind.renamed.get(f.name, f.name) for f in dataclasses.fields(kind.sizes)}
    given = {ours: config[own] for ours, own in names.items() if config.get(own) is not None}
    values = {**kind.defaults, **given}
    sizes = kind.sizes(**{**values, **kind.sizes.read({**config, **values}), **kind.fixed})
    head_size = sizes.hidden_size // sizes.num_attention_heads
    supported = {field: list(ACTIVATIONS) for field in names if field.endswith("_act")}
    supported |= {"attention_head_size": [head_size], "head_dim": [head_size]}  # type: ignore[list-item]
    for field, allowed in (supported | dict(kind.supported)).items():
        if (found := getattr(sizes, field, config.get(field))) is not None:
            _require(names.get(field, field), found, allowed, origin)
    for field in ("quantization_config", "pruned_heads"):
        _require(field, config.get(field) or None, [None], origin)
    return sizes


def head_dropout(config: Mapping[str, Any], sizes: EncoderSizes) -> float:
    rate = config.get(*ARCHITECTURES[sizes.model_type].head_dropout)
    return sizes.hidden_dropout_prob if rate is None else rate


def classifier_config(sizes: EncoderSizes, labels: list[str], dropout: float) -> dict[str, Any]:
    kind, fields = ARCHITECTURES[sizes.model_type], dataclasses.asdict(sizes)
    left_out = (*_OURS_ALONE, *kind.fixed)
    return {
        **{kind.renamed.get(name, name): v for name, v in fields.items() if name not in left_out},
        **sizes.written(),
        "architectures": [f"{kind.title}ForSequenceClassification"],
        kind.head_dropout[0]: dropout,
        "id2label": dict(enumerate(labels)),
        "label2id": {label: number for number, label in enumerate(labels)},
    }
