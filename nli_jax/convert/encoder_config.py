"""Translates between Transformers' `config.json` and `EncoderSizes`, in both directions."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.models.encoders.parts import ACTIVATIONS
from nli_jax.models.encoders.table import ARCHITECTURES
from parser_port.errors import InputError

_NOT_IN_TRANSFORMERS = ("reads_segments", "local_layers", "rope_type")


def _require(field: str, found: Any, values: list[Any], origin: object) -> None:
    if found not in values:
        raise InputError(
            f"{origin} has {field} {found!r}, which is not supported. "
            f"It must be {' or '.join(map(repr, values))}."
        )


def encoder_sizes(config: Mapping[str, Any], origin: object) -> EncoderSizes:
    """Reads an encoder's sizes from its config. Raises InputError for an unsupported option."""
    model_type = config.get("model_type", "bert")
    _require("model_type", model_type, list(ARCHITECTURES), origin)
    entry = ARCHITECTURES[model_type]
    keys = {f.name: entry.renamed.get(f.name, f.name) for f in dataclasses.fields(entry.sizes)}
    given = {field: config[key] for field, key in keys.items() if config.get(key) is not None}
    values = {**entry.defaults, **given}
    sizes = entry.sizes(
        **{**values, **entry.sizes.from_config_fields({**config, **values}), **entry.fixed}
    )
    head_size = sizes.hidden_size // sizes.num_attention_heads
    supported = {field: list(ACTIVATIONS) for field in keys if field.endswith("_act")}
    supported |= {"attention_head_size": [head_size], "head_dim": [head_size]}  # type: ignore[list-item]
    for field, allowed in (supported | dict(entry.supported)).items():
        if (found := getattr(sizes, field, config.get(field))) is not None:
            _require(keys.get(field, field), found, allowed, origin)
    for field in ("quantization_config", "pruned_heads"):
        _require(field, config.get(field) or None, [None], origin)
    return sizes


def head_dropout(config: Mapping[str, Any], sizes: EncoderSizes) -> float:
    rate = config.get(*ARCHITECTURES[sizes.model_type].head_dropout)
    return sizes.hidden_dropout_prob if rate is None else rate


def classifier_config(sizes: EncoderSizes, labels: list[str], dropout: float) -> dict[str, Any]:
    """Returns the `config.json` with which Transformers builds this sequence classifier."""
    entry, fields = ARCHITECTURES[sizes.model_type], dataclasses.asdict(sizes)
    left_out = (*_NOT_IN_TRANSFORMERS, *entry.fixed)
    return {
        **{entry.renamed.get(name, name): v for name, v in fields.items() if name not in left_out},
        **sizes.to_config_fields(),
        "architectures": [f"{entry.title}ForSequenceClassification"],
        entry.head_dropout[0]: dropout,
        "id2label": dict(enumerate(labels)),
        "label2id": {label: number for number, label in enumerate(labels)},
    }
