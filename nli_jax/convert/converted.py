"""Holds what all converters share: their options, their result and the choice of label names."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from flax import nnx

from nli_jax.convert.tensor_names import plain_sources
from nli_jax.data.labels import standard_label
from nli_jax.inference.pipeline import Pipeline
from nli_jax.models.bert import PooledEncoder
from nli_jax.models.encoders.table import ARCHITECTURES
from parser_port.errors import InputError
from parser_port.io import weights

BERT_TOKENIZER = "google-bert/bert-base-uncased"


class Options(NamedTuple):
    """Holds the `--labels` and `--tokenizer` of a conversion.

    `tokenizer` is used for checkpoints that have none: MT-DNN files and AllenNLP's BERT archives.
    """

    labels: Sequence[str] | None = None
    tokenizer: str = BERT_TOKENIZER


class Converted(NamedTuple):
    """Holds a converted model, the number of tensors loaded, and the names of those dropped."""

    pipeline: Pipeline
    model: nnx.Module
    loaded: int
    dropped: list[str]


def fill_model(
    pipeline: Pipeline,
    tensors: weights.Arrays,
    origin: object,
    sources: Mapping[str, weights.Source],
    droppable: Collection[str] = (),
) -> Converted:
    """Builds the pipeline's model and fills it with a checkpoint's tensors.

    `sources` maps parameters to tensors. A transformer's parameters need no entry, since
    `ARCHITECTURES` maps them. An unused tensor is an error unless it is `droppable`.
    """
    model = pipeline.abstract_model()
    if isinstance(model, PooledEncoder):
        architecture = ARCHITECTURES[model.encoder.sizes.model_type]
        sources = plain_sources(model, architecture) | dict(sources)
        droppable = {*droppable, *architecture.unread}
    weights.fill(model, tensors, origin, sources, droppable)
    dropped = sorted(tensors.keys() & set(droppable) - {source.name for source in sources.values()})
    return Converted(pipeline, model, len(tensors) - len(dropped), dropped)


def is_placeholder(label: str) -> bool:
    """Returns whether a class name is only a number, such as `0` or `LABEL_0`."""
    return re.fullmatch(r"(label[_ -]?)?\d+", label, re.IGNORECASE) is not None


def choose_labels(saved: Sequence[str], given: Sequence[str] | None, origin: object) -> list[str]:
    """Returns the class names in logit order: those `given` by the user, or else those `saved`."""
    if given is None and all(map(is_placeholder, saved)):
        raise InputError(
            f"{origin} does not name its {len(saved)} classes. Give their order to convert, "
            "as in --labels=contradiction,entailment,neutral."
        )
    labels = [standard_label(label) or label for label in given or saved]
    if len(set(labels)) != len(labels) or len(labels) != len(saved) or "" in labels:
        raise InputError(f"{origin} has {len(saved)} classes, so it needs as many distinct labels.")
    standard = [standard_label(label) or label for label in saved]
    if set(standard) == set(labels) and standard != labels:
        raise InputError(f"--labels contradicts {origin}, whose order is {','.join(saved)}.")
    return labels
