"""Reads a Hugging Face BERT checkpoint, from the hub or a folder, without PyTorch."""

import dataclasses
import logging
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from tokenizers import Tokenizer

from nli_jax.models.transformer import ACTIVATIONS, Encoder, EncoderSizes
from parser_port import weights
from parser_port.errors import InputError
from parser_port.storage import read_json
from parser_port.torch_files import read_torch_file
from parser_port.weights import Source, linear_sources

logger = logging.getLogger(__name__)

_TOKENIZER_FILES = ["tokenizer.json", "vocab.txt"]
_SMALL_FILES = [
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_LAYER_LINEARS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "expand": "intermediate.dense",
    "contract": "output.dense",
}
_LAYER_NORMS = {"attention_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}
# Heads for other tasks, and buffers that older versions saved.
_NOT_THE_ENCODER = re.compile(
    r"(cls|classifier|qa_outputs|pooler)\..*|embeddings\.(position|token_type)_ids"
)


def _norm_sources(target: str, source: str) -> dict[str, Source]:
    return {
        f"{target}.scale": Source(f"{source}.weight"),
        f"{target}.bias": Source(f"{source}.bias"),
    }


def encoder_sources(layers: int) -> dict[str, Source]:
    sources = {
        "pieces": Source("embeddings.word_embeddings.weight"),
        "positions": Source("embeddings.position_embeddings.weight"),
        "segments": Source("embeddings.token_type_embeddings.weight"),
        **_norm_sources("embedding_norm", "embeddings.LayerNorm"),
    }
    for layer in range(layers):
        for names, describe in ((_LAYER_LINEARS, linear_sources), (_LAYER_NORMS, _norm_sources)):
            for ours, theirs in names.items():
                sources |= describe(f"layers.{layer}.{ours}", f"encoder.layer.{layer}.{theirs}")
    return sources


def _plain_name(name: str) -> str:
    name = name.removeprefix("bert.")
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
        "LayerNorm.beta", "LayerNorm.bias"
    )


class Checkpoint:
    def __init__(self, source: str):
        self.source = source
        self.config = read_json(self._fetch(_SMALL_FILES) / "config.json")
        self.sizes = self._read_sizes()

    def tokenizer(self) -> Tokenizer:
        folder = self._fetch(_SMALL_FILES + _TOKENIZER_FILES)
        # Without this check Transformers would make a tokenizer that knows no words.
        if not any((folder / name).is_file() for name in _TOKENIZER_FILES):
            raise InputError(f"{self.source} has no tokenizer: {' or '.join(_TOKENIZER_FILES)}.")
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # PyTorch is not missed.
        from transformers import AutoTokenizer

        try:
            loaded: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            tokenizer = loaded.backend_tokenizer
        except Exception as error:  # The libraries raise many types, a bare Exception among them.
            raise InputError(f"The tokenizer of {self.source} cannot be used: {error}") from error
        if (known := tokenizer.get_vocab_size()) > self.sizes.vocab_size:
            raise InputError(
                f"The tokenizer of {self.source} has {known:,} pieces, but the model has "
                f"embeddings for only {self.sizes.vocab_size:,}."
            )
        return tokenizer

    def tensors(self) -> dict[str, np.ndarray]:
        for name in _WEIGHT_FILES:
            index = f"{name}.index.json"
            folder, files = self._fetch([name, index]), [name]
            if (folder / index).is_file():
                files = sorted(
                    {Path(f).name for f in read_json(folder / index)["weight_map"].values()}
                )
                folder = self._fetch(files)
            elif not (folder / name).is_file():
                continue
            read = weights.read_arrays if name.endswith(".safetensors") else read_torch_file
            return {_plain_name(k): v for file in files for k, v in read(folder / file).items()}
        raise InputError(f"{self.source} has no weights: {' or '.join(_WEIGHT_FILES)}.")

    def load_into(self, encoder: Encoder, pooler: nnx.Linear) -> None:
        tensors = self.tensors()
        dropped = [name for name in tensors if _NOT_THE_ENCODER.fullmatch(name)]
        weights.fill(encoder, tensors, self.source, encoder_sources(len(encoder.layers)), dropped)
        if pooling := {name: t for name, t in tensors.items() if name.startswith("pooler.")}:
            sources = {
                "kernel": Source("pooler.dense.weight", True),
                "bias": Source("pooler.dense.bias"),
            }
            weights.fill(pooler, pooling, self.source, sources)
        else:
            logger.info("%s has no pooler, so a new one is trained.", self.source)

    def _read_sizes(self) -> EncoderSizes:
        supported: dict[str, list[Any]] = {
            "model_type": ["bert"],
            "position_embedding_type": ["absolute"],
            "is_decoder": [False],
            "hidden_act": list(ACTIVATIONS),
        }
        for field, values in supported.items():
            if (found := self.config.get(field, values[0])) not in values:
                raise InputError(
                    f"{self.source} has {field} {found!r}, and only "
                    f"{', '.join(map(repr, values))} is supported."
                )
        fields = {field.name for field in dataclasses.fields(EncoderSizes)}
        return EncoderSizes(
            **{name: value for name, value in self.config.items() if name in fields}
        )

    def _fetch(self, names: list[str]) -> Path:
        """A local folder that has those of `names` that exist."""
        folder = Path(self.source).expanduser()
        if folder.is_dir():
            return folder
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.source):
            raise InputError(f"The encoder {self.source!r} is neither a folder nor a hub name.")
        from huggingface_hub import snapshot_download

        try:
            return Path(snapshot_download(self.source, allow_patterns=names))
        except Exception as error:  # The hub's errors have no common type.
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"The encoder {self.source!r} is not a folder, and the Hugging Face hub did not "
                f"supply it: {reason}"
            ) from error
