"""Builds optimisers and learning-rate schedules as the papers had them, and freezes weights."""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from nli_jax.models.stacked_layers import is_stacked
from parser_port.errors import InputError
from parser_port.io.weights import summarise, variables


class OptimizerSettings(NamedTuple):
    """Holds the fields of a config's `optimizer` section, which `configs/fields.md` explains."""

    name: str
    learning_rate: float
    schedule: str
    warmup: float
    beta2: float
    weight_decay: float
    decay_biases_and_norms: bool
    clip_value: float
    clip_norm: float
    clip_tensor_norm: float
    plateau_factor: float


def _clip_each_tensor(limit: float) -> optax.GradientTransformation:
    def clip(gradient: jax.Array) -> jax.Array:
        norm = jnp.sqrt(jnp.vdot(gradient, gradient, precision="highest"))
        return gradient * jnp.minimum(1, limit / (norm + 1e-6))

    def clip_leaf(path: jax.tree_util.KeyPath, gradient: jax.Array) -> jax.Array:
        return (jax.vmap(clip) if is_stacked(path) else clip)(gradient)

    return optax.stateless(lambda gradients, _: jax.tree.map_with_path(clip_leaf, gradients))


def _adam_like(
    beta1: float, track: Callable[[Any, Any], Any], divisor: Callable[[Any], Any]
) -> optax.GradientTransformation:
    """Returns an Adam-like transformation without bias correction.

    `track(size, gradient)` updates a running measure of a gradient's size, and the momentum is
    divided by `divisor(size)`. Optax's optimisers correct the bias or put epsilon elsewhere, so
    they would not reproduce the papers' training.
    """

    def init(params: Any) -> dict[str, Any]:
        names = ("mean", "size") if beta1 else ("size",)
        return {name: optax.tree.zeros_like(params) for name in names}

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, dict[str, Any]]:
        moments = {"size": jax.tree.map(track, state["size"], gradients)}
        if beta1:
            moments["mean"] = optax.tree.update_moment(gradients, state["mean"], beta1, 1)
        mean = moments.get("mean", gradients)
        return jax.tree.map(lambda m, size: m / divisor(size), mean, moments["size"]), moments

    return optax.GradientTransformation(init, update)


OPTIMIZERS: dict[str, Callable[[float], optax.GradientTransformation]] = {
    "adam": lambda beta2: optax.scale_by_adam(b2=beta2),
    "bert_adam": lambda beta2: _adam_like(
        0.9, lambda v, g: beta2 * v + (1 - beta2) * g * g, lambda v: jnp.sqrt(v) + 1e-6
    ),
    "adamax": lambda beta2: _adam_like(
        0.9, lambda u, g: jnp.maximum(beta2 * u, jnp.abs(g) + 1e-6), lambda u: u + 1e-6
    ),
    "adagrad": lambda _: _adam_like(0, lambda v, g: v + g * g, lambda v: jnp.sqrt(v) + 1e-8),
}


def _are_matrices(params: Any) -> Any:
    """Returns a weight-decay mask that is False for biases, norm scales and other 1-D weights."""
    return jax.tree.map_with_path(lambda path, weight: weight.ndim - is_stacked(path) > 1, params)


def _cosine(elapsed: Any, warmup: float) -> Any:
    angle = math.pi * (elapsed - warmup) / (1 - warmup)
    return (1 + (math.cos(angle) if isinstance(angle, float) else jnp.cos(angle))) / 2


# Each gives the learning rate's factor after warm-up. `elapsed` and `warmup` are shares of the run.
SCHEDULES: dict[str, Callable[[Any, float, Any], Any]] = {
    "constant": lambda elapsed, warmup, epoch: 1.0,
    "linear": lambda elapsed, warmup, epoch: 1 - elapsed,
    "cosine": lambda elapsed, warmup, epoch: _cosine(elapsed, warmup),
    "halving": lambda elapsed, warmup, epoch: 0.5**epoch,
}


def make_schedule(settings: OptimizerSettings, total_steps: int, epochs: int = 1) -> optax.Schedule:
    """Returns the learning rate as a function of the step: linear warm-up, then the schedule."""

    def rate(step: Any) -> Any:
        elapsed, epoch = step / total_steps, step // (total_steps // epochs)
        factor = SCHEDULES[settings.schedule](elapsed, settings.warmup, epoch)
        if settings.warmup:
            # This avoids jnp.where, so that logging the rate need not wait for a device.
            warming = elapsed < settings.warmup
            factor = warming * (elapsed / settings.warmup) + (1 - warming) * factor
        return settings.learning_rate * factor

    return rate


def make_optimizer(
    settings: OptimizerSettings, total_steps: int, epochs: int = 1
) -> optax.GradientTransformation:
    """Returns the chain of gradient clipping, optimiser, weight decay and learning rate."""
    # The chain always has the same links, since checkpoints name its state by position.
    skip = optax.identity()
    decay, mask = settings.weight_decay, None if settings.decay_biases_and_norms else _are_matrices
    return optax.chain(
        optax.clip(settings.clip_value) if settings.clip_value else skip,
        optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else skip,
        _clip_each_tensor(settings.clip_tensor_norm) if settings.clip_tensor_norm else skip,
        OPTIMIZERS[settings.name](settings.beta2),
        optax.add_decayed_weights(decay, mask) if decay else skip,
        optax.scale_by_learning_rate(make_schedule(settings, total_steps, epochs)),
    )


def frozen_names(model: nnx.Module, patterns: str) -> frozenset[str]:
    """Returns the names of the weights that the comma-separated `patterns` match.

    A pattern names a weight or a whole module, and may have wildcards. Raises InputError if a
    pattern matches nothing, or if no weight is left to train.
    """
    weights, frozen = variables(model), set[str]()
    for pattern in filter(None, map(str.strip, patterns.split(","))):
        found = [name for name in weights if fnmatchcase(f"{name}.", f"{pattern}.*")]
        if not found:
            head = pattern.partition(".")[0]
            inside = {".".join(n.split(".")[:2]) for n in weights if n.startswith(f"{head}.")}
            choices = inside or {name.partition(".")[0] for name in weights}
            raise InputError(
                f"train.freeze has {pattern!r}, which is no weight or part of this model. "
                f"It has: {summarise(choices)}."
            )
        frozen.update(found)
    if frozen and frozen >= {name for name, v in weights.items() if isinstance(v, nnx.Param)}:
        raise InputError(f"train.freeze={patterns} leaves no weight to train.")
    return frozenset(frozen)
