"""Converts AllenNLP's biaffine dependency parser to a `Parser`."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from parser_port.allennlp.archive import Archive
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.weights import Arrays, Source, linear_sources
from parser_port.lexicon import PADDING, UNKNOWN, CompactVectors, Index, Lexicon
from parser_port.networks import ParserSizes
from parser_port.parser import Parser, ParserSpec
from parser_port.tagger import Tagger

# The stock name, and the names under which Pang et al. load the same weights.
_PARSER_TYPE = re.compile(r"biaffine_parser|syntactic.entailment.dependency.parser.*")
_WORDS = "text_field_embedder.token_embedder_tokens.weight"
_TAGS = "_pos_tag_embedding.weight"
_ENCODERS = ("stacked_bidirectional_lstm", "lstm")
_PYTORCH_LSTM = re.compile(r"encoder\._module\.(weight|bias)_([ih]h)_l(\d+)(_reverse)?")
_PROJECTIONS = {
    # AllenNLP's names for the two arc projections are the reverse of their roles.
    "arc_dependent": "head_arc",
    "arc_head": "child_arc",
    "label_head": "head_tag",
    "label_dependent": "child_tag",
}


def is_parser(archive: Archive) -> bool:
    return _PARSER_TYPE.fullmatch(str(archive.config["model"].get("type"))) is not None


def convert_archive(archive: Archive, tagger: Tagger) -> Parser:
    """Converts the parser in an archive. Raises InputError if its architecture is unsupported."""
    path, model = archive.path, archive.config["model"]
    if not is_parser(archive):
        raise InputError(
            f"{path} holds a model of type {model.get('type')!r}, not a biaffine parser."
        )
    _check_supported(model, path)
    indexer = (archive.config.get("dataset_reader", {}).get("token_indexers") or {}).get("tokens")
    if isinstance(indexer, dict) and indexer.get("lowercase_tokens"):
        raise InputError(f"{path} lower-cases its tokens, which is not supported for a parser.")
    return build_parser(archive, archive.tensors, archive.entries("head_tags"), tagger)


def _check_supported(model: dict[str, Any], path: Path) -> None:
    encoder = model.get("encoder", {}).get("type")
    if encoder not in _ENCODERS:
        raise InputError(
            f"{path} has the encoder {encoder!r}; only {' and '.join(_ENCODERS)} are supported."
        )
    embedder = model.get("text_field_embedder", {})
    for name, settings in embedder.get("token_embedders", embedder).items():
        kind = settings.get("type", "embedding") if isinstance(settings, dict) else "embedding"
        if kind != "embedding":
            raise InputError(
                f"{path} has the embedder {name!r} of type {kind!r}, which is not supported."
            )
    for name in ("arc_feedforward", "tag_feedforward"):
        if model.get(name) and model[name].get("activations") not in ("elu", ["elu"]):
            raise InputError(f"{path} has a custom {name}; only one layer with ELU is supported.")


def build_parser(archive: Archive, tensors: Arrays, labels: list[str], tagger: Tagger) -> Parser:
    """Builds a `Parser` from tensors that have AllenNLP's names, and the archive's vocabularies.

    Sizes are read from the tensors, because an NLI archive has no config for the parser inside it.
    """
    tensors = _as_stacked_lstm(tensors, archive.path)
    cell = "cell." if any(".cell." in name for name in tensors) else ""
    first_kernel = f"encoder._module.forward_layer_0.{cell}input_linearity.weight"
    word_size = weights.matrix_shape(tensors, _WORDS, archive.path)[1]
    input_size = weights.matrix_shape(tensors, first_kernel, archive.path)[1]
    if word_size == input_size:  # The parser has no tag embeddings.
        tags = Index([PADDING, UNKNOWN])
        tensors = {_TAGS: np.zeros((len(tags), 0)), **tensors}
    else:
        tags = archive.index("pos")
    sizes = _sizes(tensors, cell, archive.path)
    tagger_tags = tagger.spec.tag_names
    column = max(("xpos", "upos"), key=lambda name: len(set(tagger_tags[name]) & set(tags.entries)))
    lexicon = Lexicon(archive.index("tokens"), False, CompactVectors.empty())
    spec = ParserSpec(sizes, lexicon, column, tags, labels)
    network = nnx.eval_shape(lambda: spec.build(nnx.Rngs(0)))
    weights.fill(network, tensors, archive.path, _sources(sizes.layers, cell))
    return Parser(spec, network, tagger)


def _as_stacked_lstm(tensors: Arrays, path: Path) -> Arrays:
    """Renames a plain PyTorch LSTM's tensors to match AllenNLP's stacked LSTM.

    PyTorch's LSTM is AllenNLP's without highway connections, and with two biases, which are summed.
    """
    summed, renamed = dict(tensors), {}
    for name in tensors:
        if _PYTORCH_LSTM.fullmatch(name) and "weight_ih" in name:
            weights.add_lstm_biases(summed, name.replace("weight_ih", "bias_ih"), path)
    for name, tensor in summed.items():
        if found := _PYTORCH_LSTM.fullmatch(name):
            kind, source, layer, reverse = found.groups()
            part = "input" if (kind, source) == ("weight", "ih") else "state"
            direction = "backward" if reverse else "forward"
            name = f"encoder._module.{direction}_layer_{layer}.{part}_linearity.{kind}"
        renamed[name] = tensor
    return renamed


def _sizes(tensors: Arrays, cell: str, path: Path) -> ParserSizes:
    def shape(name: str) -> tuple[int, ...]:
        return weights.matrix_shape(tensors, name, path)

    gates, hidden = shape(f"encoder._module.forward_layer_0.{cell}state_linearity.weight")
    layers = {int(m[1]) for name in tensors if (m := re.search(r"ward_layer_(\d+)\.", name))}
    return ParserSizes(
        word_size=shape(_WORDS)[1],
        tag_size=shape(_TAGS)[1],
        hidden_size=hidden,
        layers=len(layers),
        arc_size=shape("head_arc_feedforward._linear_layers.0.weight")[0],
        label_size=shape("head_tag_feedforward._linear_layers.0.weight")[0],
        highway=gates != 4 * hidden,
        bidirectional=any("backward_layer" in name for name in tensors),
    )


def _sources(layers: int, cell: str) -> dict[str, Source]:
    """Maps each parameter of `ParserNetwork` to the AllenNLP tensor that fills it."""
    sources = {
        "words.table": Source(_WORDS),
        "tags": Source(_TAGS),
        "scorer.root": Source("_head_sentinel"),
        "scorer.arc_kernel": Source("arc_attention._weight_matrix"),
        "scorer.arc_bias": Source("arc_attention._bias"),
        "scorer.label_kernel": Source("tag_bilinear.weight"),
        "scorer.label_bias": Source("tag_bilinear.bias"),
    }
    for target, source in _PROJECTIONS.items():
        sources |= linear_sources(f"scorer.{target}", f"{source}_feedforward._linear_layers.0")
    for direction in ("forward", "backward"):
        for layer in range(layers):
            target = f"encoder.{direction}.{layer}"
            source = f"encoder._module.{direction}_layer_{layer}.{cell}"
            sources[f"{target}.input_kernel"] = Source(f"{source}input_linearity.weight", True)
            sources[f"{target}.state_kernel"] = Source(f"{source}state_linearity.weight", True)
            sources[f"{target}.bias"] = Source(f"{source}state_linearity.bias")
    return sources
