"""BERT as a pair classifier, with +LF."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nli_jax.models.fusion import fused_size, late_fusion
from nli_jax.models.inputs import PiecePairs, Syntax
from nli_jax.models.transformer import Encoder, EncoderSizes, bert_linear
from parser_port.dropout import dropout


class BertClassifier(nnx.Module):
    def __init__(
        self,
        *,
        encoder: Mapping[str, Any],
        pooled_dropout: float,
        classes: int,
        fusion: str,
        syntax_width: int,
        rngs: nnx.Rngs,
    ):
        sizes = EncoderSizes(**encoder)
        self.encoder = Encoder(sizes, rngs)
        self.pooler = bert_linear(sizes.hidden_size, sizes.hidden_size, rngs)
        self.pooled_dropout = pooled_dropout
        self.output = bert_linear(
            fused_size(sizes.hidden_size, fusion, syntax_width), classes, rngs
        )

    def __call__(
        self, inputs: PiecePairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch classes"]:
        pooled = jnp.tanh(self.pooler(self.encoder(inputs, rngs)[:, 0]))
        return self.output(late_fusion([dropout(pooled, self.pooled_dropout, rngs)], syntax))
