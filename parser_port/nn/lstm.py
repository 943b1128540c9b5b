"""A stacked BiLSTM that matches AllenNLP's with highway connections, and PyTorch's without."""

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


class _ScanOptions(NamedTuple):
    reverse: bool
    unroll: int


def _cell(gates: Array, memory: Array, mask: Array) -> _Carry:
    """Returns the next hidden state and cell memory, given the gates' pre-activations."""
    blocks = gates.shape[-1] // memory.shape[-1]
    input_gate, forget_gate, candidate, output_gate, *highway = jnp.split(gates, blocks, axis=-1)
    memory = nnx.sigmoid(input_gate) * jnp.tanh(candidate) + nnx.sigmoid(forget_gate) * memory
    state = nnx.sigmoid(output_gate) * jnp.tanh(memory)
    if highway:
        share = nnx.sigmoid(highway[0])
        state = share * state + (1 - share) * highway[1]
    # Zeros on padding let the backward direction start from zeros at a sentence's last token.
    return state * mask, memory * mask


def _recur_forward(
    options: _ScanOptions, projected: Array, kernel: Array, bias: Array, mask: Array, keep: Array
) -> tuple[Array, tuple]:
    """Runs one LSTM direction over time-major inputs, and returns its states and VJP residuals.

    `keep` is the recurrent dropout mask.
    """

    def step(carry: _Carry, inputs: tuple[Array, Array]) -> tuple[_Carry, tuple]:
        (state, memory), (projection, step_mask) = carry, inputs
        gate_inputs, carried = jnp.split(projection, [len(bias)], axis=-1)
        gates = jnp.hstack([gate_inputs + bias + matmul(state * keep, kernel), carried])
        after = _cell(gates, memory, step_mask)
        return after, (after[0], gates, memory)

    # Made like the inputs, so that under `shard_map` the carry is typed as varying by device.
    zeros = jnp.zeros_like(projected[0, :, : keep.shape[-1]], keep.dtype)
    _, outputs = jax.lax.scan(step, (zeros, zeros), (projected, mask), **options._asdict())
    return outputs[0], (*outputs, kernel, mask, keep)


# Autodiff would keep every intermediate, transpose the kernel at each time step, and add one small
# matmul to its gradient there. One large matmul after the scan gives the same sum.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(options: _ScanOptions, *operands: Array) -> Array:
    return _recur_forward(options, *operands)[0]


def _recur_backward(options: _ScanOptions, saved: tuple, states_grad: Array) -> tuple:
    (reverse, unroll), (states, gates, memories, kernel, mask, keep) = options, saved
    kernel_t, gate_width = jax.lax.optimization_barrier(transposed(kernel)), kernel.shape[1]

    def step(carry: _Carry, inputs: tuple[Array, ...]) -> tuple[_Carry, Array]:
        output_grad, gates, memory, step_mask = inputs
        _, pullback = jax.vjp(functools.partial(_cell, mask=step_mask), gates, memory)
        gates_grad, memory_grad = pullback((carry[0] + output_grad, carry[1]))
        gates_grad = gates_grad.astype(kernel.dtype)  # Once, for all the matmuls that read it.
        return (matmul(gates_grad[:, :gate_width], kernel_t) * keep, memory_grad), gates_grad

    zeros, by_time = jnp.zeros_like(keep), (states_grad, gates, memories, mask)
    gates_grad = jax.lax.scan(step, (zeros, zeros), by_time, reverse=not reverse, unroll=unroll)[1]
    previous = jnp.concatenate([states[1:], zeros[None]] if reverse else [zeros[None], states[:-1]])
    kernel_grad = kernel_gradient(previous * keep, gates_grad[..., :gate_width], kernel.dtype)
    gates_grad = gates_grad.astype(gates.dtype)
    return gates_grad, kernel_grad, gates_grad[..., :gate_width].sum(axis=(0, 1)), None, None


_recur.defvjp(_recur_forward, _recur_backward)


class Direction(nnx.Module):
    """Holds the weights of one direction of one LSTM layer.

    The kernels' column blocks are the input gate, forget gate, candidate and output gate. A highway
    adds its gate and, in the input kernel only, the projection that it carries.
    """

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
        inputs: Float[Array, "packed input"],
        packing: Packing,
        rate: float,
        rngs: nnx.Rngs | None,
        spare_units: int = 0,
    ) -> tuple[Array, ...]:
        """Returns `_recur`'s projected inputs, recurrent kernel, bias, mask and dropout mask.

        `packing` is time-major. The hidden size is padded with `spare_units`, which stay zero.
        """
        size = self.state_kernel.shape[0]

        def widened(blocks: Array) -> Array:
            by_block = blocks.reshape(-1, size)
            return jnp.pad(by_block, ((0, 0), (0, spare_units))).reshape(*blocks.shape[:-1], -1)

        bias, kernel = widened(self.bias[...]), widened(self.state_kernel[...])
        projected = packing.unpack(matmul(inputs, widened(self.input_kernel[...])))
        keep = widened(dropout(jnp.ones((projected.shape[1], size)), rate, rngs))
        mask = packing.mask[..., None].astype(jnp.float32)
        return projected, jnp.pad(kernel, ((0, spare_units), (0, 0))), bias, mask, keep


class BiLstm(nnx.Module):
    """Encodes sequences as the top layer's [forward; backward] states, with zeros on padding."""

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
            nnx.List([Direction(n, hidden_size, highway, input_init, rngs) for n in input_sizes])
            for input_sizes in (sizes, sizes if bidirectional else [])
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
            packed = packing.pack(dropout(states, rate, rngs, shared_axis=0))
            operands = [d.operands(packed, packing, rate, rngs, spare) for d in layer if d]
            outputs = self._run_layer(*operands)
            states = jnp.concatenate([output[..., :size] for output in outputs], axis=-1)
        return states.swapaxes(0, 1)

    def _run_layer(self, onwards: tuple, backwards: tuple = ()) -> list[Array]:
        """Runs a layer's directions on their operands, in a single vmapped loop if `joined`."""
        forward = functools.partial(_recur, _ScanOptions(reverse=False, unroll=self.unroll))
        backward = functools.partial(_recur, _ScanOptions(reverse=True, unroll=self.unroll))
        if not backwards:
            return [forward(*onwards)]
        if not self.joined:
            return [forward(*onwards), backward(*backwards)]
        projected, kernel, bias, mask, keep = backwards
        flipped, axes = (projected[::-1], kernel, bias, mask[::-1], keep), (1, 0, 0, 1, 0)
        stacked = (jnp.stack(two, axis) for *two, axis in zip(onwards, flipped, axes, strict=True))
        states = jax.vmap(forward, axes, 1)(*stacked)
        return [states[:, 0], states[::-1, 1]]

    def encode_batches(
        self,
        inputs: Sequence[Float[Array, "batch _ input"]],
        masks: Sequence[Bool[Array, "batch _"]],
        token_budgets: Sequence[ArrayLike | None],
    ) -> list[Float[Array, "batch _ width"]]:
        """Encodes several batches. If `joined`, pads them to one length and runs them together."""
        if not self.joined:
            batches = zip(inputs, masks, token_budgets, strict=True)
            return [self(x, mask, token_budget=budget) for x, mask, budget in batches]
        longest = max(mask.shape[1] for mask in masks)

        def stacked(arrays: Sequence[Array]) -> Array:
            missing = ([(0, 0), (0, longest - a.shape[1]), (0, 0)][: a.ndim] for a in arrays)
            return jnp.concatenate(list(map(jnp.pad, arrays, missing)))

        budgets = [m if b is None else b for m, b in zip(masks, token_budgets, strict=True)]
        token_budget = jnp.hstack(budgets)
        states = self(stacked(inputs), stacked(masks), token_budget=token_budget)
        parts = jnp.split(states, len(masks))
        return [part[:, : mask.shape[1]] for part, mask in zip(parts, masks, strict=True)]
