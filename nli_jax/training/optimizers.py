"""The authors' optimisers and learning-rate schedules."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict


def _clip_each_tensor(gradients: Any, _: Any) -> Any:
    return jax.tree.map(lambda g: g / jnp.maximum(1, jnp.sqrt(jnp.sum(g * g)) + 1e-6), gradients)


def _scale_by_uncorrected_moments(beta2: float) -> optax.GradientTransformation:
    def init(params: Any) -> dict[str, Any]:
        return {"mean": optax.tree.zeros_like(params), "square": optax.tree.zeros_like(params)}

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, dict[str, Any]]:
        mean = optax.tree.update_moment(updates, state["mean"], 0.9, 1)
        square = optax.tree.update_moment(updates, state["square"], beta2, 2)
        scaled = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + 1e-6), mean, square)
        return scaled, {"mean": mean, "square": square}

    return optax.GradientTransformation(init, update)


def _bert_adam(beta2: float) -> optax.GradientTransformation:
    """Adam without bias correction, after each tensor's gradient norm is clipped to 1."""
    return optax.chain(optax.stateless(_clip_each_tensor), _scale_by_uncorrected_moments(beta2))


OPTIMIZERS: dict[str, Callable[[float], optax.GradientTransformation]] = {
    "adam": lambda beta2: optax.scale_by_adam(b2=beta2),
    "bert_adam": _bert_adam,
}
# The rate's factor after warm-up, from the share of the schedule that has passed.
SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": lambda passed: 1.0,
    "linear": lambda passed: 1 - passed,
}


def make_schedule(settings: ConfigDict, total_steps: int) -> optax.Schedule:
    def rate(step: Any) -> Any:
        passed = step / total_steps
        factor = SCHEDULES[settings.schedule](passed)
        if settings.warmup:
            factor = jnp.where(passed < settings.warmup, passed / settings.warmup, factor)
        return settings.learning_rate * factor

    return rate


def make_optimizer(settings: ConfigDict, total_steps: int) -> optax.GradientTransformation:
    # The chain always has the same links, since checkpoints name its state by position.
    skip = optax.identity()
    return optax.chain(
        optax.clip(settings.clip_value) if settings.clip_value else skip,
        optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else skip,
        OPTIMIZERS[settings.name](settings.beta2),
        optax.add_decayed_weights(settings.weight_decay) if settings.weight_decay else skip,
        optax.scale_by_learning_rate(make_schedule(settings, total_steps)),
    )
