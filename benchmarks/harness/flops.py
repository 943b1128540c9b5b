"""Useful arithmetic: the matrix products that one pair's logits need, with none for padding."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

TRAINING_FACTOR = 3  # The backward pass has two products for each of the forward pass's.


def _dense(*sizes: int) -> int:
    return sum(2 * before * after for before, after in itertools.pairwise(sizes))


def _bilstm(input_size: int, size: int, layers: int) -> int:
    inputs = [input_size] + [2 * size] * (layers - 1)
    return sum(2 * _dense(width + size, 4 * size) for width in inputs)


def da_flops(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    width, (premise, hypothesis) = sizes["projection_size"], lengths
    by_token = _dense(sizes["vector_size"], width, *sizes["attend_sizes"])
    by_token += _dense(2 * width, *sizes["compare_sizes"])
    attention = premise * _dense(hypothesis, sizes["attend_sizes"][-1] + 2 * width)
    head = _dense(2 * sizes["compare_sizes"][-1], *sizes["aggregate_sizes"], classes)
    return (premise + hypothesis) * by_token + attention + head


def deiste_flops(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    """Each token has two windows of three, one of them with positions, and its match."""
    width, hidden, (premise, hypothesis) = sizes["vector_size"], sizes["hidden_size"], lengths
    by_token = _dense(7 * width + 3 * sizes["position_size"], hidden)
    attention = 3 * premise * _dense(hypothesis, width)
    return (premise + hypothesis) * by_token + attention + _dense(6 * hidden, classes)


def esim_flops(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    encoder, inference = sizes["encoder_size"], sizes["inference_size"]
    by_token = (
        _bilstm(sizes["vector_size"], encoder, sizes["encoder_layers"])
        + _dense(8 * encoder, *sizes["enhance_sizes"])
        + _bilstm(sizes["enhance_sizes"][-1], inference, sizes["inference_layers"])
    )
    premise, hypothesis = lengths
    attention = 3 * premise * _dense(hypothesis, 2 * encoder)  # The scores and both alignments.
    head = _dense(8 * inference, *sizes["output_sizes"], classes)
    return (premise + hypothesis) * by_token + attention + head


def bert_flops(sizes: Mapping[str, Any], classes: int, lengths: Sequence[int]) -> int:
    """The last layer needs every piece's key and value, but only the first piece's output."""
    encoder, (pieces,) = sizes["encoder"], lengths
    width, layers = encoder["hidden_size"], encoder["num_hidden_layers"]
    two_projections = 2 * _dense(width, width)
    by_output = (
        two_projections
        + _dense(width, pieces, width)
        + _dense(width, encoder["intermediate_size"], width)
    )
    if encoder.get("relative_attention"):  # Distances' keys and queries serve the whole batch.
        by_output += 2 * _dense(width, pieces)
    outputs = (layers - 1) * pieces + 1
    return layers * pieces * two_projections + outputs * by_output + _dense(width, width, classes)


FORWARD_FLOPS = {"da": da_flops, "deiste": deiste_flops, "esim": esim_flops, "bert": bert_flops}
