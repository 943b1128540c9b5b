"""A config as typed values, in parts, so that each piece of a run is given only what it uses.

A field has the name and the meaning that it has in the config. Those with a default here are absent
from some configs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nli_jax.data.settings import DataSettings


class SyntaxSettings(NamedTuple):
    fusion: str = "none"
    parser: str = "bundled"
    scale: float = 1.0
    learn_scale: bool = False
    noise: bool = False


class ModelSettings(NamedTuple):
    """All that decides which model a run starts from.

    `fields` is the config's `model`, less its name. `asked` has the dotted fields that differ from
    the model's plain config. `typed` has those that differ even from the nearest shipped config,
    with their values: the user set them, and did not just choose a config.
    """

    name: str
    fields: dict[str, Any]
    asked: frozenset[str]
    typed: Mapping[str, Any]
    syntax: SyntaxSettings
    vectors: str = "random"
    encoder: str = ""
    init_from: str = ""
    max_tokens: int = 0
    max_pieces: int = 0


class TrainSettings(NamedTuple):
    batch_size: int
    epochs: int
    max_steps: int
    patience: int
    eval_every: int
    log_every: int
    checkpoint_every: int
    checkpoint_minutes: float
    keep_checkpoints: int
    steps_per_call: int
    profile_steps: tuple[int, ...]
    dtype: str
    micro_batches: int
    average_decay: float
    freeze: str
    class_weights: str
    rematerialize: bool = False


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


class Settings(NamedTuple):
    """A whole config.

    `saved` is the whole config as plain data, for the workdir to keep and compare.
    """

    seed: int
    data: DataSettings
    model: ModelSettings
    train: TrainSettings
    optimizer: OptimizerSettings
    saved: dict[str, Any]
