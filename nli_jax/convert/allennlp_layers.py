"""AllenNLP's DA and ESIM, layer by layer: sizes from the tensors, the rest from the config."""

from typing import Any, NoReturn

from nli_jax.inference.word_featurizer import WordFeaturizer
from parser_port.allennlp.archive import Archive
from parser_port.errors import InputError
from parser_port.io.weights import Arrays, Source, add_lstm_biases, linear_sources, matrix_shape


def _each(value: Any, layers: int) -> list[Any]:
    """A config gives one value for all of a block's layers, or a list."""
    return value if isinstance(value, list) else [value] * layers


def _type_of(settings: Any, default: str) -> str:
    return str(settings.get("type", default) if isinstance(settings, dict) else settings or default)


class Layers:
    """Reads the layers of an AllenNLP DA or ESIM archive.

    `describe_da` and `describe_esim` give the architecture, and fill `sources` as they go.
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
        self.featurizer = self._make_reader()

    def describe_da(self) -> dict[str, Any]:
        for field in ("premise_encoder", "hypothesis_encoder"):
            if self._model.get(field):
                self._refuse(f"a {field}")
        architecture = self._embedding()
        for block in ("attend", "compare", "aggregate"):
            field, last = f"{block}_feedforward", block == "aggregate"
            sizes, rate = self._block(block, field, "" if last else "._module", has_output=last)
            architecture |= {f"{block}_sizes": sizes, f"{block}_dropout": rate}
        return architecture

    def describe_esim(self) -> dict[str, Any]:
        architecture = self._embedding() | {"dropout": self._model.get("dropout", 0.5)}
        for ours, field in (("encoder", "encoder"), ("inference", "inference_encoder")):
            architecture[f"{ours}_size"], architecture[f"{ours}_layers"] = self._lstm(ours, field)
        architecture["enhance_sizes"], _ = self._block("enhance", "projection_feedforward")
        architecture["output_sizes"], architecture["output_dropout"] = self._block(
            "hidden", "output_feedforward"
        )
        if self._block("", "output_logit", has_output=True)[0]:
            self._refuse("an output_logit of several layers")
        return architecture

    def _refuse(self, part: str) -> NoReturn:
        raise InputError(f"{self._archive.path} has {part}, which is not supported.")

    def _shape(self, name: str) -> tuple[int, ...]:
        return matrix_shape(self.tensors, name, self._archive.path)

    def _find_embedder(self) -> tuple[str, dict[str, Any]]:
        field = self._model.get("text_field_embedder", {})
        embedders = {
            k: v for k, v in field.get("token_embedders", field).items() if isinstance(v, dict)
        }
        for key, settings in embedders.items():
            if (kind := _type_of(settings, "embedding")) != "embedding":
                self._refuse(f"the embedder {key!r} of type {kind!r}")
        if len(embedders) != 1:
            self._refuse(f"{len(embedders)} word embedders")
        return next(iter(embedders.items()))

    def _make_reader(self) -> WordFeaturizer:
        featurizer = self._archive.config.get("dataset_reader", {})
        indexer = (featurizer.get("token_indexers") or {}).get(self._key, {})
        tokenizer = featurizer.get("tokenizer") or {}
        if (kind := _type_of(indexer, "single_id")) != "single_id":
            self._refuse(f"the token indexer {kind!r}")
        for settings in (tokenizer, tokenizer.get("word_splitter")):
            if (kind := _type_of(settings, "spacy")) not in ("spacy", "word"):
                self._refuse(f"the tokenizer {kind!r}")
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

    def _block(
        self, ours: str, field: str, infix: str = "", has_output: bool = False
    ) -> tuple[list[int], float]:
        """A feed-forward block's hidden sizes and dropout. Its last layer may be the output."""
        settings = self._model.get(field) or {}
        count = int(settings.get("num_layers", 1))
        hidden = count - has_output
        activations = [_type_of(a, "") for a in _each(settings.get("activations"), count)]
        if activations != ["relu"] * hidden + ["linear"] * has_output:
            self._refuse(f"the activations {activations} in {field}")
        layers = [f"_{field}{infix}._linear_layers.{number}" for number in range(count)]
        for number, layer in enumerate(layers):
            self.sources |= linear_sources(
                f"{ours}.layers.{number}" if number < hidden else "output", layer
            )
        sizes = [self._shape(f"{layer}.weight")[0] for layer in layers[:hidden]]
        return sizes, float(_each(settings.get("dropout", 0.0), count)[0])

    def _lstm(self, ours: str, field: str) -> tuple[int, int]:
        settings, prefix = self._model.get(field) or {}, f"_{field}._module"
        if _type_of(settings, "") != "lstm" or not settings.get("bidirectional"):
            self._refuse(f"the {field} {_type_of(settings, '')!r} that is not a bidirectional LSTM")
        layers = int(settings.get("num_layers", 1))
        for layer in range(layers):
            for direction, suffix in (("forward", f"l{layer}"), ("backward", f"l{layer}_reverse")):
                target = f"{ours}.{direction}.{layer}"
                self.sources[f"{target}.input_kernel"] = Source(
                    f"{prefix}.weight_ih_{suffix}", True
                )
                self.sources[f"{target}.state_kernel"] = Source(
                    f"{prefix}.weight_hh_{suffix}", True
                )
                self.sources[f"{target}.bias"] = Source(f"{prefix}.bias_ih_{suffix}")
                add_lstm_biases(self.tensors, f"{prefix}.bias_ih_{suffix}", self._archive.path)
        return self._shape(f"{prefix}.weight_hh_l0")[1], layers
