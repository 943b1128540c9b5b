"""DeBERTa-v2 and v3 (He et al., 2021): BERT's layers, whose attention also reads distances.

The score of piece i for piece j adds two products to that of their contents: i's query with the
key of the distance i - j, and j's key with that distance's query.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nli_jax.models.encoders.attention import Bias, Context, attend, by_head
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.bert import BertLayer, positions_of
from nli_jax.models.encoders.parts import ACTIVATIONS, bert_linear, layer_norm, table
from nli_jax.models.inputs import PiecePairs
from nli_jax.models.layers import Frozen
from parser_port.nn.dropout import dropout
from parser_port.nn.matmul import score_precision
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

_KINDS = ("c2p", "p2c")  # Content to position, and position to content.


@dataclasses.dataclass(frozen=True)
class DebertaSizes(EncoderSizes):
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
    def read(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        listed = config.get("pos_att_type") or ""
        listed = listed.lower() if isinstance(listed, str) else listed
        return {"pos_att_type": "|".join(kind for kind in _KINDS if kind in listed)}

    def written(self) -> dict[str, Any]:
        return {
            "pos_att_type": self.kinds,
            "embedding_size": self.embedding_size or self.hidden_size,
        }

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in _KINDS if kind in self.pos_att_type]

    @property
    def reach(self) -> int:
        given = self.max_relative_positions
        return given if given > 0 else self.max_position_embeddings

    @property
    def span(self) -> int:
        """Half of the rows in the table of distances."""
        return self.position_buckets if self.position_buckets > 0 else self.reach

    def distance_rows(self, length: int) -> Int[np.ndarray, " 2*length-1"]:
        """The table's row for each distance from 1 - length to length - 1. Far ones share rows."""
        distances = np.arange(1 - length, length)
        if self.position_buckets > 0:
            near = self.position_buckets // 2
            # In float32, as PyTorch rounds it.
            far = np.log(np.maximum(abs(distances), near).astype(np.float32) / np.float32(near))
            far = np.ceil(far / np.log(np.float32((self.reach - 1) / near)) * (near - 1)) + near
            distances = np.where(abs(distances) <= near, distances, far * np.sign(distances))
        return np.clip(distances.astype(int) + self.span, 0, 2 * self.span - 1)


def _skewed(products: Float[Array, "*batch length 2*length-1"]) -> Array:
    """Row i's columns from length - 1 - i on, as a reshape, since a gather is far slower."""
    *batch, length, width = products.shape
    flat = products.reshape(*batch, -1)[..., length - 1 : length - 1 + length * (width - 1)]
    return flat.reshape(*batch, length, width - 1)[..., :length] if length > 1 else products


def _by_distance(content: Array, distances: Float[Array, "heads 2*length-1 size"]) -> Array:
    options: dict[str, Any] = {"precision": score_precision(), "preferred_element_type": float}
    # Not an einsum, which would put the distances before the pieces, where `_skewed` is slow.
    by_head_first = content.swapaxes(0, 1)
    rows = by_head_first.reshape(len(distances), -1, content.shape[-1])
    products = jnp.matmul(rows, distances.mT, **options)
    return products.reshape(*by_head_first.shape[:3], -1).swapaxes(0, 1)


class _Layer(BertLayer):
    def __init__(self, sizes: DebertaSizes, rngs: nnx.Rngs):
        super().__init__(sizes, rngs)
        size, own = sizes.hidden_size, sizes.relative_attention and not sizes.share_att_key
        c2p, p2c = (own and kind in sizes.kinds for kind in _KINDS)
        self.distance_key = bert_linear(size, size, rngs) if c2p else None
        self.distance_query = bert_linear(size, size, rngs) if p2c else None

    def projected(self, distances: Float[Array, "rows size"]) -> list[Array]:
        """The distances' keys and queries, for each kind of product that uses them."""
        linears = {"c2p": self.distance_key or self.key, "p2c": self.distance_query or self.query}
        return [linears[kind](distances) for kind in self.sizes.kinds]

    def attend(
        self, query: Array, key: Array, value: Array, context: Context, rngs: nnx.Rngs | None
    ) -> Array:
        sizes, length, first_only = self.sizes, key.shape[2], query.shape[2] < key.shape[2]
        terms, rows, projected = [], sizes.distance_rows(length), context.own
        if context.shared is not None:  # Only the rows that a pair of this length can reach.
            places = jnp.arange(rows[0], rows[-1] + 1)
            distances = self.dropped(context.shared[rows[0] : rows[-1] + 1], places, rngs)
            projected, rows = self.projected(distances), rows - rows[0]
        for kind, values in zip(sizes.kinds, () if projected is None else projected, strict=False):
            own = by_head(values[rows][None], sizes.num_attention_heads)[0]
            backwards = own[:, ::-1]
            if kind == "c2p" and first_only:
                terms.append(_by_distance(query, backwards[:, length - 1 :]))
            elif kind == "c2p":
                terms.append(_skewed(_by_distance(query, backwards)))
            elif first_only:
                terms.append((key.astype(float) * backwards[:, length - 1 :]).sum(-1)[:, :, None])
            else:
                terms.append(_skewed(_by_distance(key, own)).mT)
        scale = (query.shape[-1] * (1 + len(sizes.kinds))) ** -0.5
        scores = sum(terms[1:], terms[0]) if terms else None
        return attend(query, key, value, context, sizes, rngs, scale=scale, position_scores=scores)


class _Convolution(nnx.Module):
    """DeBERTa-v2's: it reads the embeddings, and joins the first layer's output."""

    def __init__(self, sizes: DebertaSizes, rngs: nnx.Rngs):
        size, width, groups = sizes.hidden_size, (sizes.conv_kernel_size,), sizes.conv_groups
        self.sizes = sizes
        self.window = nnx.Conv(size, size, width, feature_group_count=groups, rngs=rngs)
        self.norm = layer_norm(sizes, rngs)

    def __call__(self, embedded: Array, states: Array, packing: Packing, rngs: Any) -> Array:
        change = packing.listed(self.window(packing.padded(embedded) * packing.mask[..., None]))
        change = dropout(change, self.sizes.hidden_dropout_prob, rngs, places=packing.numbers)
        return self.norm(states + ACTIVATIONS[self.sizes.conv_act](change))


@jax.jit
def _all_projected(layers: Any, distances: Array) -> Float[Array, "layers kinds rows size"]:
    with jax.default_matmul_precision("highest"):
        return jnp.array([layer.projected(distances) for layer in layers])


class Deberta(Encoder):
    def __init__(self, sizes: DebertaSizes, rngs: nnx.Rngs):
        size, hidden = sizes.embedding_size or sizes.hidden_size, sizes.hidden_size
        absolute, relative = sizes.position_biased_input, sizes.relative_attention
        self.pieces = table(sizes.vocab_size, size, rngs)
        self.positions = table(sizes.max_position_embeddings, size, rngs) if absolute else None
        self.segments = table(sizes.type_vocab_size, size, rngs) if sizes.type_vocab_size else None
        self.projection = bert_linear(size, hidden, rngs, bias=False) if size != hidden else None
        self.embedding_norm = layer_norm(sizes, rngs)
        self.distances = table(2 * sizes.span, hidden, rngs) if relative else None
        normed = "layer_norm" in sizes.norm_rel_ebd.lower()
        self.distance_norm = layer_norm(sizes, rngs) if normed else None
        self.convolution = _Convolution(sizes, rngs) if sizes.conv_kernel_size > 0 else None
        self.projected_distances: Frozen | None = nnx.data(None)
        layers: list[nnx.Module] = [_Layer(sizes, rngs) for _ in range(sizes.num_hidden_layers)]
        super().__init__(sizes, layers, leading=int(self.convolution is not None))

    def _distance_vectors(self) -> Array | None:
        if self.distances is None or not self.sizes.kinds:
            return None
        vectors = jnp.asarray(self.distances[...])
        return vectors if self.distance_norm is None else self.distance_norm(vectors)

    def fix_weights(self) -> None:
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
            summed += self.positions[positions_of(inputs, sizes)]
        if self.segments is not None:
            summed += self.segments[inputs.segments if sizes.has_segments else 0]
        embedded = packing.listed(summed)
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
            context = Context(packing, bias, own=self.projected_distances.get_value())
        return self.run_layers(embedded, context, rngs, first_only, after_first)
