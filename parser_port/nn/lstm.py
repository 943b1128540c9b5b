"""AllenNLP's stacked bidirectional LSTM with highway connections; without, PyTorch's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from parser_port.nn.dropout import dropout
from parser_port.nn.matmul import kernel_gradient, matmul, transposed
from parser_port.nn.packing import Packing

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Bool, Float

_Carry = tuple[jax.Array, jax.Array]
_lecun_normal = nnx.initializers.lecun_normal()


class _Scan(NamedTuple):
    reverse: bool
    unroll: int


def _cell(gates: Array, memory: Array, real: Array) -> _Carry:
    write, forget, candidate, read, *highway = jnp.split(
        gates, gates.shape[-1] // memory.shape[-1], axis=-1
    )
    memory = nnx.sigmoid(write) * jnp.tanh(candidate) + nnx.sigmoid(forget) * memory
    state = nnx.sigmoid(read) * jnp.tanh(memory)
    if highway:
        share = nnx.sigmoid(highway[0])
        state = share * state + (1 - share) * highway[1]
    # Zeros on padding let the backward direction start afresh at the last real token.
    return state * real, memory * real


def _recur_forward(
    how: _Scan, projected: Array, kernel: Array, bias: Array, mask: Array, keep: Array
) -> tuple[Array, tuple]:
    """Runs one direction over time-major inputs. `keep` is the recurrent dropout mask."""

    def step(carry: _Carry, inputs: tuple[Array, Array]) -> tuple[_Carry, tuple]:
        (state, memory), (projection, real) = carry, inputs
        fed, carried = jnp.split(projection, [len(bias)], axis=-1)
        gates = jnp.hstack([fed + bias + matmul(state * keep, kernel), carried])
        after = _cell(gates, memory, real)
        return after, (after[0], gates, memory)

    zeros = jnp.zeros_like(keep)
    states, *before = jax.lax.scan(step, (zeros, zeros), (projected, mask), **how._asdict())[1]
    return states, (states, *before, kernel, mask, keep)


# Autodiff would keep every intermediate, transpose the kernel at each time step, and add one small
# product to its gradient there. One large product after the scan gives the same sum.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(how: _Scan, *operands: Array) -> Array:
    return _recur_forward(how, *operands)[0]


def _recur_backward(how: _Scan, saved: tuple, states_grad: Array) -> tuple:
    (reverse, unroll), (states, gates, memories, kernel, mask, keep) = how, saved
    turned, fed = jax.lax.optimization_barrier(transposed(kernel)), kernel.shape[1]

    def step(carry: _Carry, inputs: tuple[Array, ...]) -> tuple[_Carry, Array]:
        output_grad, gates, memory, real = inputs
        _, pullback = jax.vjp(functools.partial(_cell, real=real), gates, memory)
        gates_grad, memory_grad = pullback((carry[0] + output_grad, carry[1]))
        gates_grad = gates_grad.astype(kernel.dtype)  # Once, for all the matmuls that read it.
        return (matmul(gates_grad[:, :fed], turned) * keep, memory_grad), gates_grad

    zeros, by_time = jnp.zeros_like(keep), (states_grad, gates, memories, mask)
    gates_grad = jax.lax.scan(step, (zeros, zeros), by_time, reverse=not reverse, unroll=unroll)[1]
    before = jnp.concatenate([states[1:], zeros[None]] if reverse else [zeros[None], states[:-1]])
    kernel_grad = kernel_gradient(before * keep, gates_grad[..., :fed], kernel.dtype)
    gates_grad = gates_grad.astype(gates.dtype)
    return gates_grad, kernel_grad, gates_grad[..., :fed].sum(axis=(0, 1)), None, None


_recur.defvjp(_recur_forward, _recur_backward)


class Direction(nnx.Module):
    """One direction of one layer. Blocks: input, forget, candidate, output, highway, carry."""

    def __init__(
        self,
        input_size: int,
        size: int,
        highway: bool,
        input_init: nnx.Initializer,
        rngs: nnx.Rngs,
    ):
        gates = 5 if highway else 4
        self.input_kernel = nnx.Param(
            input_init(rngs.params(), (input_size, (gates + highway) * size))
        )
        self.state_kernel = nnx.Param(
            nnx.initializers.orthogonal()(rngs.params(), (size, gates * size))
        )
        self.bias = nnx.Param(jnp.zeros(gates * size).at[size : 2 * size].set(1))

    def operands(
        self,
        inputs: Float[Array, "listed input"],
        packing: Packing,
        rate: float,
        rngs: nnx.Rngs | None,
        spare_units: int = 0,
    ) -> tuple[Array, ...]:
        """What `_recur` takes. The packing is time-major. Any `spare_units` stay zero."""
        size = self.state_kernel.shape[0]

        def widened(blocks: Array) -> Array:
            by_block = blocks.reshape(-1, size)
            return jnp.pad(by_block, ((0, 0), (0, spare_units))).reshape(*blocks.shape[:-1], -1)

        bias, kernel = widened(self.bias[...]), widened(self.state_kernel[...])
        projected = packing.padded(matmul(inputs, widened(self.input_kernel[...])))
        keep = widened(dropout(jnp.ones((projected.shape[1], size)), rate, rngs))
        mask = packing.mask[..., None].astype(jnp.float32)
        return projected, jnp.pad(kernel, ((0, spare_units), (0, 0))), bias, mask, keep


class BiLstm(nnx.Module):
    """Gives [forward; backward] states of the top layer, zero on padding."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        layers: int,
        *,
        highway: bool = True,
        bidirectional: bool = True,
        dropout_rate: float = 0.0,
        input_init: nnx.Initializer = _lecun_normal,
        rngs: nnx.Rngs,
    ):
        self.dropout_rate = dropout_rate
        self.joined, self.unroll = False, 1
        sizes = [input_size] + [(1 + bidirectional) * hidden_size] * (layers - 1)
        self.forward, self.backward = (
            nnx.List([Direction(n, hidden_size, highway, input_init, rngs) for n in own])
            for own in (sizes, sizes if bidirectional else [])
        )

    def __call__(
        self,
        inputs: Float[Array, "batch tokens input"],
        mask: Bool[Array, "batch tokens"],
        rngs: nnx.Rngs | None = None,
        token_budget: ArrayLike | None = None,
    ) -> Float[Array, "batch tokens width"]:
        states, packing = inputs.swapaxes(0, 1), Packing.of(mask.T, token_budget)
        # Tensor cores take multiples of 8, and XLA would pad to them again for every token.
        size, rate = self.forward[0].state_kernel.shape[0], self.dropout_rate
        spare = -size % 8 if self.joined else 0
        for layer in itertools.zip_longest(self.forward, self.backward):
            listed = packing.listed(dropout(states, rate, rngs, shared_axis=0))
            both = [way.operands(listed, packing, rate, rngs, spare) for way in layer if way]
            states = jnp.concatenate([own[..., :size] for own in self._both_ways(*both)], axis=-1)
        return states.swapaxes(0, 1)

    def _both_ways(self, onwards: tuple, backwards: tuple = ()) -> list[Array]:
        forward, backward = (
            functools.partial(_recur, _Scan(r, self.unroll)) for r in (False, True)
        )
        if not backwards:
            return [forward(*onwards)]
        if not self.joined:
            return [forward(*onwards), backward(*backwards)]
        projected, kernel, bias, mask, keep = backwards
        turned, axes = (projected[::-1], kernel, bias, mask[::-1], keep), (1, 0, 0, 1, 0)
        stacked = (jnp.stack(both, axis) for *both, axis in zip(onwards, turned, axes, strict=True))
        states = jax.vmap(forward, axes, 1)(*stacked)
        return [states[:, 0], states[::-1, 1]]

    def each(
        self,
        inputs: Sequence[Float[Array, "batch _ input"]],
        masks: Sequence[Bool[Array, "batch _"]],
        token_budgets: Sequence[ArrayLike | None],
    ) -> list[Float[Array, "batch _ width"]]:
        """The states of several batches. If `joined`, they are padded alike and share one loop."""
        if not self.joined:
            return [
                self(x, m, token_budget=r)
                for x, m, r in zip(inputs, masks, token_budgets, strict=True)
            ]
        longest = max(mask.shape[1] for mask in masks)

        def stacked(arrays: Sequence[Array]) -> Array:
            missing = ([(0, 0), (0, longest - a.shape[1]), (0, 0)][: a.ndim] for a in arrays)
            return jnp.concatenate(list(map(jnp.pad, arrays, missing)))

        token_budget = jnp.hstack(
            [m if r is None else r for m, r in zip(masks, token_budgets, strict=True)]
        )
        parts = jnp.split(
            self(stacked(inputs), stacked(masks), token_budget=token_budget), len(masks)
        )
        return [part[:, : mask.shape[1]] for part, mask in zip(parts, masks, strict=True)]
