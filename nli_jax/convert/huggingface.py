"""Reads a Hugging Face BERT or RoBERTa checkpoint, from the hub or a folder, without PyTorch."""

import dataclasses
import functools
import logging
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nli_jax.convert.bert_tensors import BUFFERS, HEADS, encoder_sources, plain_names
from nli_jax.inference.piece_reader import PieceReader
from nli_jax.models.encoders.bert import ACTIVATIONS, Encoder, EncoderSizes
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.storage import read_json
from parser_port.io.torch_files import read_torch_file

logger = logging.getLogger(__name__)

_VOCABULARY_FILES = ["tokenizer.json", "vocab.txt", "vocab.json"]
_TOKENIZER_FILES = [
    *_VOCABULARY_FILES,
    *("merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_OTHER_HEADS = ("cls.", "lm_head.", "classifier.", "qa_outputs.", "pooler.")
_SUPPORTED: dict[str, list[Any]] = {
    "model_type": list(HEADS),
    "position_embedding_type": ["absolute"],
    "is_decoder": [False],
    "hidden_act": list(ACTIVATIONS),
}


def encoder_sizes(config: Mapping[str, Any], origin: object) -> EncoderSizes:
    for field, values in _SUPPORTED.items():
        if (found := config.get(field, values[0])) not in values:
            raise InputError(
                f"{origin} has {field} {found!r}, which is not supported. "
                f"It must be {' or '.join(map(repr, values))}."
            )
    fields = {field.name for field in dataclasses.fields(EncoderSizes)}
    given = {name: value for name, value in config.items() if name in fields and value is not None}
    return EncoderSizes(**{"pad_token_id": int(config.get("model_type") == "roberta"), **given})


def _reader_of(loaded: Any, max_pieces: int) -> PieceReader:
    with tempfile.TemporaryDirectory() as scratch:
        loaded.save_pretrained(scratch)
        settings = read_json(Path(scratch, "tokenizer_config.json"))
    return PieceReader(loaded.backend_tokenizer, settings, max_pieces)


class Checkpoint:
    def __init__(self, source: str):
        self.source = source

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self._fetch(["config.json"]) / "config.json")

    @functools.cached_property
    def sizes(self) -> EncoderSizes:
        return encoder_sizes(self.config, self.source)

    def reader_and_sizes(self) -> tuple[PieceReader, EncoderSizes]:
        """As Transformers would run it: the tokenizer says what segments and length there are."""
        loaded = self._tokenizer(self.sizes)
        segments = loaded("a", "a").get("token_type_ids") or [0]
        if segments != sorted(segments) or segments[-1] > 1:
            raise InputError(
                f"{self.source} numbers segments as {segments}, which is not supported."
            )
        reader = dataclasses.replace(
            _reader_of(loaded, min(self.sizes.max_pieces, int(loaded.model_max_length))),
            cut_side=loaded.truncation_side,
        )
        if 1 in segments:
            offset = segments.index(1) - len(loaded.tokenize("a"))
            reader = dataclasses.replace(reader, second_offset=offset)
        return reader, dataclasses.replace(self.sizes, reads_segments=1 in segments)

    def reader(self, sizes: EncoderSizes | None = None) -> PieceReader:
        """This checkpoint's tokenizer, for its own encoder or for one of `sizes`."""
        if sizes is None:
            return self.reader_and_sizes()[0]
        loaded = self._tokenizer(sizes, hint=" Name the right one with --tokenizer.")
        return _reader_of(loaded, sizes.max_pieces)

    def _tokenizer(self, sizes: EncoderSizes, hint: str = "") -> Any:
        folder = self._fetch(["config.json", *_TOKENIZER_FILES])
        # Without this check Transformers would make a tokenizer that knows no words.
        if not any((folder / name).is_file() for name in _VOCABULARY_FILES):
            raise InputError(f"{self.source} has no tokenizer: {' or '.join(_VOCABULARY_FILES)}.")
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # PyTorch is not missed.
        from transformers import AutoConfig, AutoTokenizer

        try:
            config = AutoConfig.for_model(sizes.model_type)
            loaded = AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False)
            tokenizer = loaded.backend_tokenizer
        except Exception as error:  # The libraries raise many types, a bare Exception among them.
            raise InputError(f"The tokenizer of {self.source} cannot be used: {error}") from error
        if (known := tokenizer.get_vocab_size()) > sizes.vocab_size:
            raise InputError(
                f"The tokenizer of {self.source} has {known:,} pieces, but the model has "
                f"embeddings for only {sizes.vocab_size:,}.{hint}"
            )
        return loaded

    def tensors(self) -> dict[str, np.ndarray]:
        for name in _WEIGHT_FILES:
            index = f"{name}.index.json"
            folder, files = self._fetch([name, index]), [name]
            if (folder / index).is_file():
                shards = read_json(folder / index)["weight_map"].values()
                files = sorted({Path(shard).name for shard in shards})
                folder = self._fetch(files)
            elif not (folder / name).is_file():
                continue
            read = weights.read_arrays if name.endswith(".safetensors") else read_torch_file
            return plain_names({k: v for file in files for k, v in read(folder / file).items()})
        raise InputError(f"{self.source} has no weights: {' or '.join(_WEIGHT_FILES)}.")

    def load_into(self, model: Any) -> None:
        """Fills the model's `encoder`, and its `pooler` if the checkpoint has one."""
        tensors = self.tensors()
        sources = encoder_sources(self.sizes.num_hidden_layers)
        poolers = [name for name, _ in HEADS.values() if f"{name}.weight" in tensors]
        if not isinstance(getattr(model, "encoder", None), Encoder):
            raise InputError("A model that reads pieces keeps nli_jax.build_encoder's as .encoder.")
        if poolers and hasattr(model, "pooler"):
            sources |= weights.linear_sources("pooler", poolers[-1])
        elif hasattr(model, "pooler"):
            logger.info("%s has no pooler, so a new one is trained.", self.source)
        dropped = [*BUFFERS, *(name for name in tensors if name.startswith(_OTHER_HEADS))]
        fresh = weights.variables(model).keys() - sources.keys()
        weights.fill(model, tensors, self.source, sources, dropped, fresh)

    def _fetch(self, names: list[str]) -> Path:
        """A local folder that has those of `names` that exist."""
        folder = Path(self.source).expanduser()
        if folder.is_dir():
            return folder
        if folder.exists() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.source):
            raise InputError(f"{self.source!r} is neither a folder nor a Hugging Face hub name.")
        from huggingface_hub import snapshot_download

        try:
            return Path(snapshot_download(self.source, allow_patterns=names))
        except Exception as error:  # The hub's errors have no common type.
            # The first line is only the status; the reason and the cure come after it.
            reason = re.sub(r"\s*\(Request ID:[^)]*\)", "", " ".join(str(error).split()))
            raise InputError(
                f"{self.source!r} is not a folder, and the hub did not supply it: {reason}"
            ) from error
