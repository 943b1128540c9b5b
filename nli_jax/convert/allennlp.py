"""AllenNLP's NLI archives: stock DA and ESIM, and the models of Pang et al. with their parser."""

import dataclasses
import re

import parser_port
from nli_jax.convert.allennlp_layers import Layers
from nli_jax.convert.converted import Converted, Options, choose_labels, filled
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.tensor_names import plain_names
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.models.fusion import Fusion
from parser_port.allennlp.archive import Archive
from parser_port.allennlp.convert import build_parser
from parser_port.errors import InputError
from parser_port.io.weights import Arrays, matrix_shape
from parser_port.parser import Parser

_TYPES = re.compile(r"(decomposable_attention|da|esim|bert)(?:-(lf|sa|nli))?(-noise-abl)?")
_PARSER = "_parser."
_BERT_PIECES = 128


def convert_nli_archive(archive: Archive, options: Options) -> Converted:
    model_type = str(archive.config["model"].get("type"))
    match = _TYPES.fullmatch(model_type)
    if not match or model_type in ("bert", "bert-sa"):
        raise InputError(
            f"{archive.path} holds a model of type {model_type!r}, which is not supported. "
            "The biaffine parser, DA, ESIM, and Pang et al.'s models are."
        )
    name = "da" if match[1] == "decomposable_attention" else match[1]
    tensors, parser, fusion = archive.tensors, None, Fusion()
    if match[2] in ("lf", "sa"):
        tensors = {n: tensor for n, tensor in tensors.items() if not n.startswith(_PARSER)}
        parser = _inner_parser(archive)
        fusion = Fusion(match[2], parser.width)
    labels = choose_labels(archive.entries("labels"), options.labels, archive.path)
    spec = ModelSpec(name, {}, labels, fusion, noise=bool(match[3]))
    parser = parser if spec.needs_parser else None
    if name == "bert":
        converted = _convert_bert(archive, tensors, spec, parser, options)
    else:
        layers = Layers(archive, tensors)
        architecture = layers.describe_da() if name == "da" else layers.describe_esim()
        pipeline = Pipeline(
            dataclasses.replace(spec, architecture=architecture), layers.featurizer, parser
        )
        converted = filled(pipeline, layers.tensors, archive.path, layers.sources)
    dropped = converted.dropped + (
        sorted(archive.tensors.keys() - tensors.keys()) if spec.noise else []
    )
    return converted._replace(loaded=len(archive.tensors) - len(dropped), dropped=dropped)


def _inner_parser(archive: Archive) -> Parser:
    tensors = {
        n.removeprefix(_PARSER): t for n, t in archive.tensors.items() if n.startswith(_PARSER)
    }
    # The archive does not keep the relations' names, and NLI does not need them.
    relations = [
        f"relation{number}" for number in range(len(tensors.get("tag_bilinear.bias", "?")))
    ]
    return build_parser(archive, tensors, relations, parser_port.load().tagger)


def _convert_bert(
    archive: Archive, tensors: Arrays, spec: ModelSpec, parser: Parser | None, options: Options
) -> Converted:
    """The archive has no BERT config, so the sizes come from the tensors."""
    tensors = plain_names({n.removeprefix("bert_sc_model."): t for n, t in tensors.items()})

    def rows(name: str) -> int:
        return matrix_shape(tensors, f"{name}.weight", archive.path)[0]

    checkpoint, width = Checkpoint(options.tokenizer), rows("pooler.dense")
    alike = checkpoint.config.get("hidden_size") == width
    sizes = EncoderSizes(
        vocab_size=rows("embeddings.word_embeddings"),
        hidden_size=width,
        num_hidden_layers=len({n.split(".")[2] for n in tensors if n.startswith("encoder.layer.")}),
        num_attention_heads=checkpoint.sizes.num_attention_heads if alike else width // 64,
        intermediate_size=rows("encoder.layer.0.intermediate.dense"),
        max_position_embeddings=rows("embeddings.position_embeddings"),
        type_vocab_size=rows("embeddings.token_type_embeddings"),
    )
    if not alike and width % 64:
        raise InputError(
            f"{archive.path} does not say how many attention heads its BERT has. "
            "Name the checkpoint that it started from with --tokenizer."
        )
    featurizer = dataclasses.replace(
        checkpoint.featurizer(sizes), max_pieces=min(_BERT_PIECES, sizes.max_pieces)
    )
    architecture = {"encoder": dataclasses.asdict(sizes), "pooled_dropout": 0.1}
    pipeline = Pipeline(dataclasses.replace(spec, architecture=architecture), featurizer, parser)
    return filled(pipeline, tensors, archive.path, {})
