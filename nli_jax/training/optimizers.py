"""The authors' optimisers and learning-rate schedules."""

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
        return gradient * jnp.minimum(
            1, limit / (jnp.sqrt(jnp.vdot(gradient, gradient, precision="highest")) + 1e-6)
        )

    def clip_leaf(path: jax.tree_util.KeyPath, gradient: jax.Array) -> jax.Array:
        return (jax.vmap(clip) if is_stacked(path) else clip)(gradient)

    return optax.stateless(lambda gradients, _: jax.tree.map_with_path(clip_leaf, gradients))


def _uncorrected(
    beta1: float, track: Callable[[Any, Any], Any], divisor: Callable[[Any], Any]
) -> optax.GradientTransformation:
    """A running mean of the gradients over a measure of their size, with no bias correction.

    Optax's optimisers correct the bias or put epsilon elsewhere, so they would train otherwise.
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
    "bert_adam": lambda beta2: _uncorrected(
        0.9, lambda v, g: beta2 * v + (1 - beta2) * g * g, lambda v: jnp.sqrt(v) + 1e-6
    ),
    "adamax": lambda beta2: _uncorrected(
        0.9, lambda u, g: jnp.maximum(beta2 * u, jnp.abs(g) + 1e-6), lambda u: u + 1e-6
    ),
    "adagrad": lambda _: _uncorrected(0, lambda v, g: v + g * g, lambda v: jnp.sqrt(v) + 1e-8),
}


def _cosine(passed: Any, warmup: float) -> Any:
    angle = math.pi * (passed - warmup) / (1 - warmup)
    return (1 + (math.cos(angle) if isinstance(angle, float) else jnp.cos(angle))) / 2


# The rate's factor after warm-up. `passed` and `warmup` are shares of the whole schedule.
SCHEDULES: dict[str, Callable[[Any, float, Any], Any]] = {
    "constant": lambda passed, warmup, epoch: 1.0,
    "linear": lambda passed, warmup, epoch: 1 - passed,
    "cosine": lambda passed, warmup, epoch: _cosine(passed, warmup),
    "halving": lambda passed, warmup, epoch: 0.5**epoch,
}


def _are_matrices(params: Any) -> Any:
    """False for biases, norms' scales and any other weight of one axis."""
    return jax.tree.map_with_path(lambda path, weight: weight.ndim - is_stacked(path) > 1, params)


def make_schedule(settings: OptimizerSettings, total_steps: int, epochs: int = 1) -> optax.Schedule:
    def rate(step: Any) -> Any:
        passed = step / total_steps
        factor = SCHEDULES[settings.schedule](
            passed, settings.warmup, step // (total_steps // epochs)
        )
        if settings.warmup:
            # Plain arithmetic, so that logging the rate need not wait for a device.
            warming = passed < settings.warmup
            factor = warming * (passed / settings.warmup) + (1 - warming) * factor
        return settings.learning_rate * factor

    return rate


def make_optimizer(
    settings: OptimizerSettings, total_steps: int, epochs: int = 1
) -> optax.GradientTransformation:
    # The chain always has the same links, since checkpoints name its state by position.
    skip = optax.identity()
    decayed = None if settings.decay_biases_and_norms else _are_matrices
    return optax.chain(
        optax.clip(settings.clip_value) if settings.clip_value else skip,
        optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else skip,
        _clip_each_tensor(settings.clip_tensor_norm) if settings.clip_tensor_norm else skip,
        OPTIMIZERS[settings.name](settings.beta2),
        optax.add_decayed_weights(settings.weight_decay, decayed)
        if settings.weight_decay
        else skip,
        optax.scale_by_learning_rate(make_schedule(settings, total_steps, epochs)),
    )


def frozen_names(model: nnx.Module, patterns: str) -> frozenset[str]:
    """The names of the weights that a list of patterns matches.

    Each pattern names a weight, or a module and so all of its weights. It may have wildcards.
    """
    named, frozen = variables(model), set[str]()
    for pattern in filter(None, map(str.strip, patterns.split(","))):
        found = [name for name in named if fnmatchcase(f"{name}.", f"{pattern}.*")]
        if not found:
            head = pattern.partition(".")[0]
            inside = {".".join(n.split(".")[:2]) for n in named if n.startswith(f"{head}.")}
            choices = inside or {name.partition(".")[0] for name in named}
            raise InputError(
                f"train.freeze has {pattern!r}, which is no weight or part of this model. "
                f"It has: {summarise(choices)}."
            )
        frozen.update(found)
    if frozen and frozen >= {name for name, own in named.items() if isinstance(own, nnx.Param)}:
        raise InputError(f"train.freeze={patterns} leaves no weight to train.")
    return frozenset(frozen)
