"""Converts AllenNLP's NLI archives: DA, ESIM, and the models of Pang et al. with their parser."""

import dataclasses
import re
from typing import Any, NoReturn

import parser_port
from nli_jax.convert.converted import Converted, Options, choose_labels, fill_model
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.tensor_names import plain_names
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.inference.word_featurizer import WordFeaturizer
from nli_jax.models.encoders.base import EncoderSizes
from nli_jax.models.fusion import Fusion
from parser_port.allennlp.archive import Archive
from parser_port.allennlp.convert import build_parser
from parser_port.errors import InputError
from parser_port.io.weights import Arrays, Source, add_lstm_biases, linear_sources, matrix_shape
from parser_port.parser import Parser

_TYPES = re.compile(r"(decomposable_attention|da|esim|bert)(?:-(lf|sa|nli))?(-noise-abl)?")
_PARSER = "_parser."
_BERT_MAX_LENGTH = 128


def convert_nli_archive(archive: Archive, options: Options) -> Converted:
    model_type = str(archive.config["model"].get("type"))
    match = _TYPES.fullmatch(model_type)
    if not match or model_type in ("bert", "bert-sa"):
        raise InputError(
            f"{archive.path} holds a model of type {model_type!r}, which is not supported. "
            "The biaffine parser, DA, ESIM, and Pang et al.'s models are."
        )
    name, fusion_kind, noise = match[1].replace("decomposable_attention", "da"), match[2], match[3]
    tensors, parser, fusion = archive.tensors, None, Fusion()
    if fusion_kind in ("lf", "sa"):
        tensors = {n: tensor for n, tensor in tensors.items() if not n.startswith(_PARSER)}
        parser = _inner_parser(archive)
        fusion = Fusion(fusion_kind, parser.width)
    labels = choose_labels(archive.entries("labels"), options.labels, archive.path)
    spec = ModelSpec(name, {}, labels, fusion, noise=bool(noise))
    parser = parser if spec.needs_parser else None
    if name == "bert":
        converted = _convert_bert(archive, tensors, spec, parser, options)
    else:
        layers = _WordModelLayers(archive, tensors)
        architecture = layers.describe_da() if name == "da" else layers.describe_esim()
        spec = dataclasses.replace(spec, architecture=architecture)
        pipeline = Pipeline(spec, layers.featurizer, parser)
        converted = fill_model(pipeline, layers.tensors, archive.path, layers.sources)
    unused_parser = sorted(archive.tensors.keys() - tensors.keys()) if spec.noise else []
    dropped = converted.dropped + unused_parser
    return converted._replace(loaded=len(archive.tensors) - len(dropped), dropped=dropped)


def _inner_parser(archive: Archive) -> Parser:
    tensors = {
        n.removeprefix(_PARSER): t for n, t in archive.tensors.items() if n.startswith(_PARSER)
    }
    # The archive does not keep the relations' names, and NLI does not need them.
    relations = [f"relation{n}" for n in range(len(tensors.get("tag_bilinear.bias", "?")))]
    return build_parser(archive, tensors, relations, parser_port.load().tagger)


def _convert_bert(
    archive: Archive, tensors: Arrays, spec: ModelSpec, parser: Parser | None, options: Options
) -> Converted:
    """Converts a BERT archive, which has no BERT config, so the sizes come from its tensors."""
    tensors = plain_names({n.removeprefix("bert_sc_model."): t for n, t in tensors.items()})

    def rows(name: str) -> int:
        return matrix_shape(tensors, f"{name}.weight", archive.path)[0]

    checkpoint, width = Checkpoint(options.tokenizer), rows("pooler.dense")
    same_width = checkpoint.config.get("hidden_size") == width
    sizes = EncoderSizes(
        vocab_size=rows("embeddings.word_embeddings"),
        hidden_size=width,
        num_hidden_layers=len({n.split(".")[2] for n in tensors if n.startswith("encoder.layer.")}),
        num_attention_heads=checkpoint.sizes.num_attention_heads if same_width else width // 64,
        intermediate_size=rows("encoder.layer.0.intermediate.dense"),
        max_position_embeddings=rows("embeddings.position_embeddings"),
        type_vocab_size=rows("embeddings.token_type_embeddings"),
    )
    if not same_width and width % 64:
        raise InputError(
            f"{archive.path} does not say how many attention heads its BERT has. "
            "Name the checkpoint that it started from with --tokenizer."
        )
    max_pieces = min(_BERT_MAX_LENGTH, sizes.max_pieces)
    featurizer = dataclasses.replace(checkpoint.featurizer(sizes), max_pieces=max_pieces)
    architecture = {"encoder": dataclasses.asdict(sizes), "pooled_dropout": 0.1}
    pipeline = Pipeline(dataclasses.replace(spec, architecture=architecture), featurizer, parser)
    return fill_model(pipeline, tensors, archive.path, {})


def _per_layer(value: Any, layers: int) -> list[Any]:
    """Returns a setting for each layer. AllenNLP's configs give either a list or a single value."""
    return value if isinstance(value, list) else [value] * layers


def _type_of(settings: Any, default: str) -> str:
    return str(settings.get("type", default) if isinstance(settings, dict) else settings or default)


class _WordModelLayers:
    """Reads a DA or ESIM archive, taking sizes from its tensors and all else from its config.

    `describe_da` and `describe_esim` return the architecture. They also fill `sources`, which maps
    each parameter of the Flax model to its tensor in the archive.
    """

    def __init__(self, archive: Archive, tensors: Arrays):
        self._archive, self._model = archive, archive.config["model"]
        self.tensors = dict(tensors)
        self.sources: dict[str, Source] = {}
        for field in ("similarity_function", "matrix_attention"):
            settings = self._model.get(field)
            if _type_of(settings, "dot_product") != "dot_product":
                self._refuse(f"the attention {_type_of(settings, '')!r}")
            if isinstance(settings, dict) and settings.get("scale_output"):
                self._refuse("scaled attention")
        self._key, self._embedder = self._find_embedder()
        self.featurizer = self._make_featurizer()

    def describe_da(self) -> dict[str, Any]:
        for field in ("premise_encoder", "hypothesis_encoder"):
            if self._model.get(field):
                self._refuse(f"a {field}")
        architecture = self._embedding()
        for block in ("attend", "compare", "aggregate"):
            field, last = f"{block}_feedforward", block == "aggregate"
            sizes, rate = self._feedforward(block, field, "" if last else "._module", last)
            architecture |= {f"{block}_sizes": sizes, f"{block}_dropout": rate}
        return architecture

    def describe_esim(self) -> dict[str, Any]:
        architecture = self._embedding() | {"dropout": self._model.get("dropout", 0.5)}
        for module, field in (("encoder", "encoder"), ("inference", "inference_encoder")):
            size, layers = self._lstm(module, field)
            architecture |= {f"{module}_size": size, f"{module}_layers": layers}
        architecture["enhance_sizes"], _ = self._feedforward("enhance", "projection_feedforward")
        sizes, rate = self._feedforward("hidden", "output_feedforward")
        architecture |= {"output_sizes": sizes, "output_dropout": rate}
        if self._feedforward("", "output_logit", has_output=True)[0]:
            self._refuse("an output_logit of several layers")
        return architecture

    def _refuse(self, part: str) -> NoReturn:
        raise InputError(f"{self._archive.path} has {part}, which is not supported.")

    def _shape(self, name: str) -> tuple[int, ...]:
        return matrix_shape(self.tensors, name, self._archive.path)

    def _find_embedder(self) -> tuple[str, dict[str, Any]]:
        field = self._model.get("text_field_embedder", {})
        entries = field.get("token_embedders", field)
        embedders = {key: value for key, value in entries.items() if isinstance(value, dict)}
        for key, settings in embedders.items():
            if (type_name := _type_of(settings, "embedding")) != "embedding":
                self._refuse(f"the embedder {key!r} of type {type_name!r}")
        if len(embedders) != 1:
            self._refuse(f"{len(embedders)} word embedders")
        return next(iter(embedders.items()))

    def _make_featurizer(self) -> WordFeaturizer:
        reader = self._archive.config.get("dataset_reader", {})
        indexer = (reader.get("token_indexers") or {}).get(self._key, {})
        tokenizer = reader.get("tokenizer") or {}
        if (type_name := _type_of(indexer, "single_id")) != "single_id":
            self._refuse(f"the token indexer {type_name!r}")
        for settings in (tokenizer, tokenizer.get("word_splitter")):
            if (type_name := _type_of(settings, "spacy")) not in ("spacy", "word"):
                self._refuse(f"the tokenizer {type_name!r}")
        for field in ("word_filter", "word_stemmer"):
            if _type_of(tokenizer.get(field), "pass_through") != "pass_through":
                self._refuse(f"a {field}")
        return WordFeaturizer(
            self._archive.index(indexer.get("namespace", "tokens")),
            vectors=None,
            lowercase=bool(indexer.get("lowercase_tokens")),
            start_tokens=[*indexer.get("start_tokens", ()), *tokenizer.get("start_tokens", ())],
            end_tokens=[*tokenizer.get("end_tokens", ()), *indexer.get("end_tokens", ())],
        )

    def _embedding(self) -> dict[str, Any]:
        prefix = f"_text_field_embedder.token_embedder_{self._key}"
        self.sources["embedding.table"] = Source(f"{prefix}.weight")
        self.sources |= linear_sources("embedding.projection", f"{prefix}._projection")
        projected = self._embedder.get("projection_dim")
        return {
            "words": len(self.featurizer.vocabulary),
            "vector_size": self._shape(f"{prefix}.weight")[1],
            "train_vectors": bool(self._embedder.get("trainable", True)),
            "projection_size": self._shape(f"{prefix}._projection.weight")[0] if projected else 0,
        }

    def _feedforward(
        self, module: str, field: str, infix: str = "", has_output: bool = False
    ) -> tuple[list[int], float]:
        """Maps a feed-forward block's weights, and returns its hidden sizes and dropout rate."""
        settings = self._model.get(field) or {}
        count = int(settings.get("num_layers", 1))
        hidden = count - has_output
        activations = [_type_of(a, "") for a in _per_layer(settings.get("activations"), count)]
        if activations != ["relu"] * hidden + ["linear"] * has_output:
            self._refuse(f"the activations {activations} in {field}")
        layers = [f"_{field}{infix}._linear_layers.{number}" for number in range(count)]
        for number, layer in enumerate(layers):
            target = f"{module}.layers.{number}" if number < hidden else "output"
            self.sources |= linear_sources(target, layer)
        sizes = [self._shape(f"{layer}.weight")[0] for layer in layers[:hidden]]
        return sizes, float(_per_layer(settings.get("dropout", 0.0), count)[0])

    def _lstm(self, module: str, field: str) -> tuple[int, int]:
        """Maps a bidirectional LSTM's weights, and returns its hidden size and depth."""
        settings, prefix = self._model.get(field) or {}, f"_{field}._module"
        if _type_of(settings, "") != "lstm" or not settings.get("bidirectional"):
            self._refuse(f"the {field} {_type_of(settings, '')!r} that is not a bidirectional LSTM")
        layers = int(settings.get("num_layers", 1))
        for layer in range(layers):
            for direction, suffix in (("forward", f"l{layer}"), ("backward", f"l{layer}_reverse")):
                target = f"{module}.{direction}.{layer}"
                for kernel, weight in (("input_kernel", "ih"), ("state_kernel", "hh")):
                    name = f"{prefix}.weight_{weight}_{suffix}"
                    self.sources[f"{target}.{kernel}"] = Source(name, transposed=True)
                self.sources[f"{target}.bias"] = Source(f"{prefix}.bias_ih_{suffix}")
                add_lstm_biases(self.tensors, f"{prefix}.bias_ih_{suffix}", self._archive.path)
        return self._shape(f"{prefix}.weight_hh_l0")[1], layers
