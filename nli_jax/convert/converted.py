"""What every converter gives, and the rule for label names."""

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
    """What the user adds to a source.

    `tokenizer` serves the sources that hold none: MT-DNN files and AllenNLP's BERT archives.
    """

    labels: Sequence[str] | None = None
    tokenizer: str = BERT_TOKENIZER


class Converted(NamedTuple):
    pipeline: Pipeline
    model: nnx.Module
    loaded: int
    dropped: list[str]


def filled(
    pipeline: Pipeline,
    tensors: weights.Arrays,
    origin: object,
    sources: Mapping[str, weights.Source],
    droppable: Collection[str] = (),
) -> Converted:
    """Builds the pipeline's model and fills it with foreign tensors.

    `sources` need not name a transformer's weights, which the table of architectures does.
    """
    model = pipeline.abstract_model()
    if isinstance(model, PooledEncoder):
        kind = ARCHITECTURES[model.encoder.sizes.model_type]
        sources, droppable = plain_sources(model, kind) | dict(sources), {*droppable, *kind.unread}
    weights.fill(model, tensors, origin, sources, droppable)
    dropped = sorted(tensors.keys() & set(droppable) - {source.name for source in sources.values()})
    return Converted(pipeline, model, len(tensors) - len(dropped), dropped)


def is_placeholder(label: str) -> bool:
    return re.fullmatch(r"(label[_ -]?)?\d+", label, re.IGNORECASE) is not None


def choose_labels(own: Sequence[str], given: Sequence[str] | None, origin: object) -> list[str]:
    """The classes' names in the order of the logits: `given`, or else the source's `own`."""
    if given is None and all(map(is_placeholder, own)):
        raise InputError(
            f"{origin} does not name its {len(own)} classes. Give their order to convert, "
            "as in --labels=contradiction,entailment,neutral."
        )
    labels = [standard_label(label) or label for label in given or own]
    if len(set(labels)) != len(labels) or len(labels) != len(own) or "" in labels:
        raise InputError(f"{origin} has {len(own)} classes, so it needs as many distinct labels.")
    named = [standard_label(label) or label for label in own]
    if set(named) == set(labels) and named != labels:
        raise InputError(f"--labels contradicts {origin}, whose order is {','.join(own)}.")
    return labels
