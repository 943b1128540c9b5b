"""The choices that depend on the kind of device. None changes a result beyond rounding."""

import os
from typing import NamedTuple

import jax

from parser_port.errors import InputError


class Tuning(NamedTuple):
    tokens_a_call: int  # What one device takes at once, in prediction and parsing.
    call_cost: int  # A call takes at least as long as so many more tokens would.
    coarse_lengths: bool  # Whether prediction and parsing pad to powers of two.
    most_shapes: int  # That a training run compiles.
    packs: bool  # Whether training's dense layers skip padding.
    light_step: float  # Up to so many parameters times rows a device, steps share a call.
    joined_lstms: bool  # Whether both directions of both sentences share one loop in training.
    unrolled_tokens: int  # Of an LSTM, in one turn of its loop.


TUNINGS = {
    "cpu": Tuning(
        tokens_a_call=2048,
        call_cost=32,
        coarse_lengths=False,
        most_shapes=100,
        packs=True,
        light_step=1e6,
        joined_lstms=False,
        unrolled_tokens=1,
    ),
    # An accelerator runs a shape in milliseconds, padded or not, and takes seconds to compile it.
    "accelerator": Tuning(
        tokens_a_call=16384,
        call_cost=1024,
        coarse_lengths=True,
        most_shapes=4,
        packs=True,
        light_step=1e9,
        joined_lstms=True,
        unrolled_tokens=4,
    ),
}


def current_tuning(default: str | None = None) -> Tuning:
    """The one that NLI_JAX_TUNING names, or else `default`, or else this machine's."""
    name = os.environ.get("NLI_JAX_TUNING") or default
    name = name or ("cpu" if jax.default_backend() == "cpu" else "accelerator")
    if name not in TUNINGS:
        raise InputError(f"NLI_JAX_TUNING must be {' or '.join(TUNINGS)}, not {name!r}.")
    return TUNINGS[name]
