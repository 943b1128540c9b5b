"""Implements DeBERTa-v2 and v3 (He et al., 2021), whose attention reads relative positions.

The score of token i for token j is the dot product of their contents plus two position scores: c2p,
i's query with the key of the distance i - j, and p2c, j's key with that distance's query.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.models.encoders.attention import Bias, Context, attend, split_heads
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.bert import BertLayer, position_ids
from nli_jax.models.encoders.parts import ACTIVATIONS, bert_linear, embed, layer_norm
from nli_jax.models.inputs import PiecePairs
from nli_jax.models.layers import Frozen
from parser_port.nn.dropout import dropout
from parser_port.nn.matmul import score_precision
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

_SCORE_TYPES = ("c2p", "p2c")  # Content to position, and position to content.


@dataclasses.dataclass(frozen=True)
class DebertaSizes(EncoderSizes):
    """Adds DeBERTa's hyperparameters, named as in Transformers' `DebertaV2Config`."""

    relative_attention: bool = False
    pos_att_type: str = ""
    position_buckets: int = -1
    max_relative_positions: int = -1
    share_att_key: bool = False
    norm_rel_ebd: str = "none"
    position_biased_input: bool = True
    conv_kernel_size: int = 0
    conv_groups: int = 1
    conv_act: str = "tanh"

    @classmethod
    def from_config_fields(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        listed = config.get("pos_att_type") or ""
        listed = listed.lower() if isinstance(listed, str) else listed
        return {"pos_att_type": "|".join(name for name in _SCORE_TYPES if name in listed)}

    def to_config_fields(self) -> dict[str, Any]:
        return {
            "pos_att_type": self.score_types,
            "embedding_size": self.embedding_size or self.hidden_size,
        }

    @property
    def score_types(self) -> list[str]:
        return [name for name in _SCORE_TYPES if name in self.pos_att_type]

    @property
    def max_distance(self) -> int:
        given = self.max_relative_positions
        return given if given > 0 else self.max_position_embeddings

    @property
    def span(self) -> int:
        """Returns half the number of rows in the relative position embeddings."""
        return self.position_buckets if self.position_buckets > 0 else self.max_distance

    def distance_rows(self, length: int) -> Int[np.ndarray, " 2*length-1"]:
        """Returns the embedding row for each distance from 1 - length to length - 1."""
        distances = np.arange(1 - length, length)
        if self.position_buckets > 0:
            near = self.position_buckets // 2
            # In float32, as PyTorch rounds it.
            far = np.log(np.maximum(abs(distances), near).astype(np.float32) / np.float32(near))
            farthest = np.log(np.float32((self.max_distance - 1) / near))
            far = np.ceil(far / farthest * (near - 1)) + near
            distances = np.where(abs(distances) <= near, distances, far * np.sign(distances))
        return np.clip(distances.astype(int) + self.span, 0, 2 * self.span - 1)


def _skewed(scores: Float[Array, "*batch length 2*length-1"]) -> Array:
    """Turns scores by distance into [length, length] scores by token.

    Row i keeps `length` columns from column length - 1 - i. A reshape is far faster than a gather.
    """
    *batch, length, width = scores.shape
    flat = scores.reshape(*batch, -1)[..., length - 1 : length - 1 + length * (width - 1)]
    return flat.reshape(*batch, length, width - 1)[..., :length] if length > 1 else scores


def _by_distance(content: Array, distances: Float[Array, "heads 2*length-1 size"]) -> Array:
    """Returns each token's dot product with each distance: [batch, heads, tokens, distances]."""
    options: dict[str, Any] = {"precision": score_precision(), "preferred_element_type": float}
    # Not an einsum, which would put the distances before the tokens, where `_skewed` is slow.
    by_head_first = content.swapaxes(0, 1)
    rows = by_head_first.reshape(len(distances), -1, content.shape[-1])
    scores = jnp.matmul(rows, distances.mT, **options)
    return scores.reshape(*by_head_first.shape[:3], -1).swapaxes(0, 1)


class _Layer(BertLayer):
    def __init__(self, sizes: DebertaSizes, rngs: nnx.Rngs):
        super().__init__(sizes, rngs)
        size, separate = sizes.hidden_size, sizes.relative_attention and not sizes.share_att_key
        c2p, p2c = (separate and name in sizes.score_types for name in _SCORE_TYPES)
        self.distance_key = bert_linear(size, size, rngs) if c2p else None
        self.distance_query = bert_linear(size, size, rngs) if p2c else None

    def projected(self, distances: Float[Array, "rows size"]) -> list[Array]:
        """Returns the distances' keys for c2p and queries for p2c, whichever are in use."""
        linears = {"c2p": self.distance_key or self.key, "p2c": self.distance_query or self.query}
        return [linears[name](distances) for name in self.sizes.score_types]

    def attend(
        self, query: Array, key: Array, value: Array, context: Context, rngs: nnx.Rngs | None
    ) -> Array:
        sizes, length, first_only = self.sizes, key.shape[2], query.shape[2] < key.shape[2]
        parts, rows, projected = [], sizes.distance_rows(length), context.per_layer
        if context.shared is not None:  # Only the rows that a pair of this length can reach.
            places = jnp.arange(rows[0], rows[-1] + 1)
            distances = self.dropped(context.shared[rows[0] : rows[-1] + 1], places, rngs)
            projected, rows = self.projected(distances), rows - rows[0]
        projected = () if projected is None else projected
        for name, values in zip(sizes.score_types, projected, strict=False):
            forwards = split_heads(values[rows][None], sizes.num_attention_heads)[0]
            backwards = forwards[:, ::-1]
            if name == "c2p" and first_only:
                parts.append(_by_distance(query, backwards[:, length - 1 :]))
            elif name == "c2p":
                parts.append(_skewed(_by_distance(query, backwards)))
            elif first_only:
                parts.append((key.astype(float) * backwards[:, length - 1 :]).sum(-1)[:, :, None])
            else:
                parts.append(_skewed(_by_distance(key, forwards)).mT)
        scale = (query.shape[-1] * (1 + len(sizes.score_types))) ** -0.5
        scores = sum(parts[1:], parts[0]) if parts else None
        return attend(query, key, value, context, sizes, rngs, scale=scale, position_scores=scores)


class _Convolution(nnx.Module):
    """Adds a convolution of the embeddings to the first layer's output, as DeBERTa-v2 does."""

    def __init__(self, sizes: DebertaSizes, rngs: nnx.Rngs):
        size, width, groups = sizes.hidden_size, (sizes.conv_kernel_size,), sizes.conv_groups
        self.sizes = sizes
        self.window = nnx.Conv(size, size, width, feature_group_count=groups, rngs=rngs)
        self.norm = layer_norm(sizes, rngs)

    def __call__(self, embedded: Array, states: Array, packing: Packing, rngs: Any) -> Array:
        change = packing.pack(self.window(packing.unpack(embedded) * packing.mask[..., None]))
        change = dropout(change, self.sizes.hidden_dropout_prob, rngs, places=packing.numbers)
        return self.norm(states + ACTIVATIONS[self.sizes.conv_act](change))


@jax.jit
def _all_projected(layers: Any, distances: Array) -> Float[Array, "layers types rows size"]:
    with jax.default_matmul_precision("highest"):
        return jnp.array([layer.projected(distances) for layer in layers])


class Deberta(Encoder):
    """Encodes pairs as DeBERTa-v2 or v3 does."""

    def __init__(self, sizes: DebertaSizes, rngs: nnx.Rngs):
        size, hidden = sizes.embedding_size or sizes.hidden_size, sizes.hidden_size
        absolute, relative = sizes.position_biased_input, sizes.relative_attention
        self.pieces = embed(sizes.vocab_size, size, rngs)
        self.positions = embed(sizes.max_position_embeddings, size, rngs) if absolute else None
        self.segments = embed(sizes.type_vocab_size, size, rngs) if sizes.type_vocab_size else None
        self.projection = bert_linear(size, hidden, rngs, bias=False) if size != hidden else None
        self.embedding_norm = layer_norm(sizes, rngs)
        self.distances = embed(2 * sizes.span, hidden, rngs) if relative else None
        normed = "layer_norm" in sizes.norm_rel_ebd.lower()
        self.distance_norm = layer_norm(sizes, rngs) if normed else None
        self.convolution = _Convolution(sizes, rngs) if sizes.conv_kernel_size > 0 else None
        self.projected_distances: Frozen | None = nnx.data(None)
        layers: list[nnx.Module] = [_Layer(sizes, rngs) for _ in range(sizes.num_hidden_layers)]
        super().__init__(sizes, layers, leading=int(self.convolution is not None))

    def _distance_vectors(self) -> Array | None:
        if self.distances is None or not self.sizes.score_types:
            return None
        vectors = jnp.asarray(self.distances[...])
        return vectors if self.distance_norm is None else self.distance_norm(vectors)

    def precompute_constants(self) -> None:
        if (distances := self._distance_vectors()) is not None:
            self.projected_distances = Frozen(_all_projected(self.layers, distances))

    def __call__(
        self,
        inputs: PiecePairs,
        rngs: nnx.Rngs | None = None,
        bias: Bias | None = None,
        first_only: bool = False,
    ) -> Float[Array, "batch _ size"]:
        sizes, packing = self.sizes, Packing.of(inputs.mask, inputs.token_budget)
        summed = self.pieces[inputs.ids]
        if self.positions is not None:
            summed += self.positions[position_ids(inputs, sizes)]
        if self.segments is not None:
            summed += self.segments[inputs.segments if sizes.has_segments else 0]
        embedded = packing.pack(summed)
        if self.projection is not None:
            embedded = self.projection(embedded).astype(jnp.float32)
        embedded = self.embedding_norm(embedded)
        embedded = dropout(embedded, sizes.hidden_dropout_prob, rngs, places=packing.numbers)

        def after_first(states: Array) -> Array:
            window = self.convolution
            return states if window is None else window(embedded, states, packing, rngs)

        if self.projected_distances is None:
            context = Context(packing, bias, shared=self._distance_vectors())
        else:
            context = Context(packing, bias, per_layer=self.projected_distances.get_value())
        return self.run_layers(embedded, context, rngs, first_only, after_first)
