"""Counts useful FLOPs: the matmuls that a pair's logits need, with nothing for padding."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nli_jax.inference.pipeline import Dataset


def _dense(*sizes: int) -> int:
    """Returns the FLOPs of passing one vector through dense layers of these widths."""
    return sum(2 * before * after for before, after in itertools.pairwise(sizes))


def _bilstm(input_size: int, size: int, layers: int) -> int:
    inputs = [input_size] + [2 * size] * (layers - 1)
    return sum(2 * _dense(width + size, 4 * size) for width in inputs)


def _da(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    width, (premise, hypothesis) = sizes["projection_size"], lengths
    per_token = _dense(sizes["vector_size"], width, *sizes["attend_sizes"])
    per_token += _dense(2 * width, *sizes["compare_sizes"])
    attention = premise * _dense(hypothesis, sizes["attend_sizes"][-1] + 2 * width)
    head = _dense(2 * sizes["compare_sizes"][-1], *sizes["aggregate_sizes"], classes)
    return (premise + hypothesis) * per_token + attention + head


def _deiste(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    width, hidden, (premise, hypothesis) = sizes["vector_size"], sizes["hidden_size"], lengths
    # A token has two convolutions of width 3, one of them with positions, and its aligned vector.
    per_token = _dense(7 * width + 3 * sizes["position_size"], hidden)
    attention = 3 * premise * _dense(hypothesis, width)
    return (premise + hypothesis) * per_token + attention + _dense(6 * hidden, classes)


def _esim(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    encoder, inference = sizes["encoder_size"], sizes["inference_size"]
    per_token = (
        _bilstm(sizes["vector_size"], encoder, sizes["encoder_layers"])
        + _dense(8 * encoder, *sizes["enhance_sizes"])
        + _bilstm(sizes["enhance_sizes"][-1], inference, sizes["inference_layers"])
    )
    premise, hypothesis = lengths
    attention = 3 * premise * _dense(hypothesis, 2 * encoder)  # The scores and both alignments.
    head = _dense(8 * inference, *sizes["output_sizes"], classes)
    return (premise + hypothesis) * per_token + attention + head


def _bert(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    encoder, (tokens,) = sizes["encoder"], lengths
    width, layers = encoder["hidden_size"], encoder["num_hidden_layers"]
    two_projections = 2 * _dense(width, width)
    per_output = (
        two_projections
        + _dense(width, tokens, width)
        + _dense(width, encoder["intermediate_size"], width)
    )
    if encoder.get("relative_attention"):  # Relative positions are projected once per batch.
        per_output += 2 * _dense(width, tokens)
    outputs = (layers - 1) * tokens + 1  # The last layer computes only the first token's output.
    return layers * tokens * two_projections + outputs * per_output + _dense(width, width, classes)


FORWARD_FLOPS = {"da": _da, "deiste": _deiste, "esim": _esim, "bert": _bert}


def training_flops(dataset: Dataset, indices: Iterable[int]) -> int:
    """Returns the useful FLOPs of training on the given pairs: three times the forward pass's."""
    spec, lengths = dataset.spec, dataset.encoded.lengths[list(indices)].tolist()
    forward = FORWARD_FLOPS[spec.name]
    return 3 * sum(forward(spec.architecture, len(spec.labels), pair) for pair in lengths)
