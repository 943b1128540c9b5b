"""A transformer under its pooler, which the classifier and the multi-task model both are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from flax import nnx

from nli_jax.models.encoders.parts import ACTIVATIONS, bert_linear, layer_norm
from nli_jax.models.encoders.table import build_encoder

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class PooledEncoder(nnx.Module):
    def __init__(self, encoder: Mapping[str, Any], rngs: nnx.Rngs):
        self.encoder = build_encoder(encoder, rngs)
        sizes = self.encoder.sizes
        self.pooler = bert_linear(sizes.hidden_size, sizes.hidden_size, rngs, sizes.pooler_bias)
        self.pooler_norm = layer_norm(sizes, rngs) if sizes.pooler_has_norm else None

    def pooled(self, summary: Float[Array, "batch size"]) -> Float[Array, "batch size"]:
        pooled = ACTIVATIONS[self.encoder.sizes.pooler_hidden_act](self.pooler(summary))
        return pooled if self.pooler_norm is None else self.pooler_norm(pooled)
