"""Defines the pair classifier on a pretrained transformer, with +LF and +SA."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from flax import nnx

from nli_jax.models.attention import SyntacticTerm
from nli_jax.models.classifier import Classifier
from nli_jax.models.encoders.attention import Bias
from nli_jax.models.encoders.parts import ACTIVATIONS, bert_linear, layer_norm
from nli_jax.models.encoders.table import build_encoder
from nli_jax.models.fusion import Fusion, late_fusion
from nli_jax.models.inputs import PiecePairs, Syntax
from parser_port.nn.dropout import dropout

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class PooledEncoder(nnx.Module):
    """Holds a transformer and its pooler, the dense layer between the encoder and a classifier."""

    def __init__(self, encoder: Mapping[str, Any], rngs: nnx.Rngs):
        self.encoder = build_encoder(encoder, rngs)
        sizes = self.encoder.sizes
        self.pooler = bert_linear(sizes.hidden_size, sizes.hidden_size, rngs, sizes.pooler_bias)
        self.pooler_norm = layer_norm(sizes, rngs) if sizes.pooler_has_norm else None

    def pooled(self, summary: Float[Array, "batch size"]) -> Float[Array, "batch size"]:
        pooled = ACTIVATIONS[self.encoder.sizes.pooler_hidden_act](self.pooler(summary))
        return pooled if self.pooler_norm is None else self.pooler_norm(pooled)


class BertClassifier(PooledEncoder, Classifier):
    """Classifies a pair from a transformer's pooled output. +SA biases every attention head."""

    def __init__(
        self,
        *,
        encoder: Mapping[str, Any],
        pooled_dropout: float,
        classes: int,
        fusion: Fusion,
        rngs: nnx.Rngs,
    ):
        super().__init__(encoder, rngs)
        sizes = self.encoder.sizes
        self.pooled_dropout = pooled_dropout
        self.output = bert_linear(fusion.widened(sizes.hidden_size), classes, rngs)
        self.term = SyntacticTerm(fusion)
        # Zeros, so that BERT+SA starts exactly as BERT.
        by_head = jnp.zeros((sizes.num_hidden_layers, sizes.num_attention_heads))
        self.term_weights = nnx.Param(by_head) if fusion.kind == "sa" else None

    def represent(
        self, inputs: PiecePairs, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        term, bias = self.term(syntax), None
        if term is not None and self.term_weights is not None:
            bias = Bias(term, self.term_weights[...])
        pooled = self.pooled(self.encoder.summary(inputs, rngs, bias))  # [batch, hidden]
        return late_fusion([dropout(pooled, self.pooled_dropout, rngs)], syntax)
