"""Implements ModernBERT (Warner et al., 2024): rotary positions, local attention and GeGLU."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.models.encoders.attention import Bias, Context, attend, split_heads
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.parts import ACTIVATIONS, bert_linear, embed, layer_norm
from nli_jax.models.inputs import PiecePairs
from nli_jax.models.layers import masked_mean
from parser_port.nn.dropout import dropout
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float

_FULL, _LOCAL = "full_attention", "sliding_attention"
_THETAS = {_FULL: "global_rope_theta", _LOCAL: "local_rope_theta"}


@dataclasses.dataclass(frozen=True)
class ModernBertSizes(EncoderSizes):
    """Adds ModernBERT's hyperparameters, mostly named as in Transformers' `ModernBertConfig`."""

    local_layers: str = ""  # A 1 for each layer whose attention is local, and else a 0.
    local_attention: int = 128
    global_rope_theta: float = 160_000.0
    local_rope_theta: float = 10_000.0
    rope_type: str = "default"
    attention_bias: bool = False
    mlp_bias: bool = False
    classifier_pooling: str = "cls"
    pooler_has_norm: ClassVar[bool] = True

    @classmethod
    def from_config_fields(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the local layers and the RoPE settings from a Transformers 4 or 5 config."""
        layers = range(config["num_hidden_layers"])
        every = config.get("global_attn_every_n_layers", 3)
        types = config.get("layer_types") or [_LOCAL if n % every else _FULL for n in layers]
        fields = {"local_layers": "".join(str(int(layer_type == _LOCAL)) for layer_type in types)}
        for layer_type, field in _THETAS.items():
            rope = (config.get("rope_parameters") or {}).get(layer_type) or {}
            fields |= {field: rope["rope_theta"]} if "rope_theta" in rope else {}
            rope = rope | (config.get("rope_scaling") or {})
            if (scaling := rope.get("type") or rope.get("rope_type", "default")) != "default":
                fields["rope_type"] = scaling
        return fields

    def to_config_fields(self) -> dict[str, Any]:
        ropes = {
            k: {"rope_type": "default", "rope_theta": getattr(self, f)} for k, f in _THETAS.items()
        }
        types = [_LOCAL if int(local) else _FULL for local in self.local_layers]
        every = (self.local_layers + "0").index("0", 1)  # Transformers 4 reads only this.
        return {"layer_types": types, "rope_parameters": ropes, "global_attn_every_n_layers": every}


def _rotated(values: Float[Array, "batch heads rows size"], frequencies: Array) -> Array:
    """Applies rotary position embeddings (RoPE) to queries or keys."""
    angles = jnp.arange(values.shape[2])[:, None] * frequencies
    (first, second), cos, sin = jnp.split(values, 2, axis=-1), jnp.cos(angles), jnp.sin(angles)
    turned = [first * cos - second * sin, second * cos + first * sin]
    return jnp.concatenate(turned, axis=-1).astype(values.dtype)


class _Layer(nnx.Module):
    def __init__(self, sizes: ModernBertSizes, is_first: bool, rngs: nnx.Rngs):
        size, inner = sizes.hidden_size, sizes.intermediate_size
        self.sizes = sizes
        # The embeddings' norm serves the first layer.
        self.attention_norm = None if is_first else layer_norm(sizes, rngs)
        self.query_key_value = bert_linear(size, 3 * size, rngs, sizes.attention_bias)
        self.attention_output = bert_linear(size, size, rngs, sizes.attention_bias)
        self.expand_norm = layer_norm(sizes, rngs)
        self.expand = bert_linear(size, 2 * inner, rngs, sizes.mlp_bias)
        self.contract = bert_linear(inner, size, rngs, sizes.mlp_bias)

    def __call__(
        self, states: Array, context: Context, first_only: bool, rngs: nnx.Rngs | None
    ) -> Float[Array, "_ size"]:
        sizes, packing = self.sizes, context.packing
        normed = states if self.attention_norm is None else self.attention_norm(states)
        parts = jnp.split(packing.unpack(self.query_key_value(normed)), 3, axis=-1)
        query, key, value = (split_heads(part, sizes.num_attention_heads) for part in parts)
        if first_only:
            query, states = query[:, :, :1], packing.unpack(states)[:, 0]
        frequencies, reach = context.per_layer
        query, key = _rotated(query, frequencies), _rotated(key, frequencies)
        attended = attend(query, key, value, context, sizes, rngs, window=(reach, reach))
        attended = self.attention_output(attended[:, 0] if first_only else packing.pack(attended))
        places = None if first_only else packing.numbers
        states += dropout(attended, sizes.attention_probs_dropout_prob, rngs, places=places)
        values, gates = jnp.split(self.expand(self.expand_norm(states)).astype(float), 2, axis=-1)
        gated = ACTIVATIONS[sizes.hidden_act](values) * gates
        return states + self.contract(dropout(gated, sizes.activation_dropout, rngs, places=places))


class ModernBert(Encoder):
    """Encodes pairs as ModernBERT does. The summary is the first state or the mean state."""

    def __init__(self, sizes: ModernBertSizes, rngs: nnx.Rngs):
        self.pieces = embed(sizes.vocab_size, sizes.hidden_size, rngs)
        self.embedding_norm = layer_norm(sizes, rngs)
        self.final_norm = layer_norm(sizes, rngs)
        numbers = range(sizes.num_hidden_layers)
        super().__init__(sizes, [_Layer(sizes, n == 0, rngs) for n in numbers], leading=1)

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        bias: Bias | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch _ size"]:
        sizes, packing = self.sizes, Packing.of(inputs.mask, inputs.token_budget)
        states = self.embedding_norm(self.pieces[packing.pack(jnp.asarray(inputs.ids))])
        states = dropout(states, sizes.hidden_dropout_prob, rngs, places=packing.numbers)
        local = np.array([int(flag) for flag in sizes.local_layers], bool)
        thetas = np.where(local, sizes.local_rope_theta, sizes.global_rope_theta)
        size = sizes.hidden_size // sizes.num_attention_heads
        frequencies = 1 / (thetas[:, None] ** (np.arange(0, size, 2) / size)).astype(np.float32)
        reach = np.where(local, sizes.local_attention // 2, packing.mask.shape[1])
        context = Context(packing, bias, per_layer=(frequencies, reach))
        return self.final_norm(self.run_layers(states, context, rngs, first_only))

    @property
    def first_is_summary(self) -> bool:
        return self.sizes.classifier_pooling == "cls"

    def summary_of(self, states: Array, inputs: PiecePairs) -> Float[Array, "batch size"]:
        mask = jnp.asarray(inputs.mask)
        return states[:, 0] if self.first_is_summary else masked_mean(states, mask)
