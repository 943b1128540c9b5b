"""AllenNLP's stacked bidirectional LSTM with highway connections; without, PyTorch's."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from parser_port.dropout import dropout
from parser_port.products import kernel_gradient, product, transposed

_Carry = tuple[Array, Array]
_lecun_normal = nnx.initializers.lecun_normal()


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
    reverse: bool, projected: Array, kernel: Array, mask: Array, keep: Array
) -> tuple[Array, tuple]:
    """Runs one direction over time-major inputs. `keep` is the recurrent dropout mask."""
    carried = projected.shape[-1] - kernel.shape[1]

    def step(carry: _Carry, inputs: tuple[Array, Array]) -> tuple[_Carry, tuple]:
        (state, memory), (projection, real) = carry, inputs
        gates = projection + jnp.pad(product(state * keep, kernel), ((0, 0), (0, carried)))
        after = _cell(gates, memory, real)
        return after, (after[0], gates, memory)

    zeros = jnp.zeros_like(keep)
    states, *before = jax.lax.scan(step, (zeros, zeros), (projected, mask), reverse=reverse)[1]
    return states, (states, *before, kernel, mask, keep)


# Autodiff would keep every intermediate, transpose the kernel at each time step, and add one small
# product to its gradient there. One large product after the scan gives the same sum.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(reverse: bool, projected: Array, kernel: Array, mask: Array, keep: Array) -> Array:
    return _recur_forward(reverse, projected, kernel, mask, keep)[0]


def _recur_backward(reverse: bool, saved: tuple, states_grad: Array) -> tuple:
    states, gates, memories, kernel, mask, keep = saved
    turned, fed = jax.lax.optimization_barrier(transposed(kernel)), kernel.shape[1]

    def step(carry: _Carry, inputs: tuple[Array, ...]) -> tuple[_Carry, Array]:
        output_grad, gates, memory, real = inputs
        _, pullback = jax.vjp(functools.partial(_cell, real=real), gates, memory)
        gates_grad, memory_grad = pullback((carry[0] + output_grad, carry[1]))
        return (product(gates_grad[:, :fed], turned) * keep, memory_grad), gates_grad

    zeros, by_time = jnp.zeros_like(keep), (states_grad, gates, memories, mask)
    gates_grad = jax.lax.scan(step, (zeros, zeros), by_time, reverse=not reverse)[1]
    before = jnp.concatenate([states[1:], zeros[None]] if reverse else [zeros[None], states[:-1]])
    kernel_grad = kernel_gradient(before * keep, gates_grad[..., :fed], kernel.dtype)
    return gates_grad, kernel_grad, None, None


_recur.defvjp(_recur_forward, _recur_backward)


class Direction(nnx.Module):
    """One direction of one layer. Blocks: input, forget, candidate, output, highway, carry."""

    def __init__(
        self,
        input_size: int,
        size: int,
        highway: bool,
        reverse: bool,
        input_init: nnx.Initializer,
        rngs: nnx.Rngs,
    ):
        gates = 5 if highway else 4
        self.reverse = reverse
        self.dtype = jnp.dtype(jnp.float32)
        self.input_kernel = nnx.Param(
            input_init(rngs.params(), (input_size, (gates + highway) * size))
        )
        self.state_kernel = nnx.Param(
            nnx.initializers.orthogonal()(rngs.params(), (size, gates * size))
        )
        self.bias = nnx.Param(jnp.zeros(gates * size).at[size : 2 * size].set(1))

    def __call__(
        self,
        inputs: Float[Array, "tokens batch input"],
        mask: Float[Array, "tokens batch 1"],
        rate: float,
        rngs: nnx.Rngs | None,
    ) -> Float[Array, "tokens batch size"]:
        projected = product(inputs, self.input_kernel[...].astype(self.dtype))
        projected += jnp.pad(self.bias[...], (0, projected.shape[-1] - self.bias.shape[0]))
        keep = dropout(jnp.ones((inputs.shape[1], self.state_kernel.shape[0])), rate, rngs)
        return _recur(
            self.reverse, projected, self.state_kernel[...].astype(self.dtype), mask, keep
        )


class BiLstm(nnx.Module):
    """Gives [forward; backward] states of the top layer, zero on padding."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        layers: int,
        *,
        highway: bool = True,
        dropout_rate: float = 0.0,
        input_init: nnx.Initializer = _lecun_normal,
        rngs: nnx.Rngs,
    ):
        self.dropout_rate = dropout_rate
        sizes = [input_size] + [2 * hidden_size] * (layers - 1)
        self.forward, self.backward = (
            nnx.List([Direction(n, hidden_size, highway, reverse, input_init, rngs) for n in sizes])
            for reverse in (False, True)
        )

    def __call__(
        self,
        inputs: Float[Array, "batch tokens input"],
        mask: Bool[Array, "batch tokens"],
        rngs: nnx.Rngs | None = None,
    ) -> Float[Array, "batch tokens width"]:
        states = inputs.swapaxes(0, 1)
        real = mask.T[..., None].astype(jnp.float32)
        for layer in zip(self.forward, self.backward, strict=True):
            states = dropout(states, self.dropout_rate, rngs, shared_axis=0)
            states = jnp.concatenate(
                [direction(states, real, self.dropout_rate, rngs) for direction in layer], axis=-1
            )
        return states.swapaxes(0, 1)
