"""Reads a Hugging Face checkpoint, from the hub or a folder, without PyTorch."""

import dataclasses
import functools
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from nli_jax.convert.encoder_config import encoder_sizes
from nli_jax.convert.hub import HubName
from nli_jax.convert.tensor_names import plain_name, plain_names, plain_sources, without_copies
from nli_jax.inference.piece_reader import PieceReader
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.table import ARCHITECTURES, Architecture
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.storage import read_json
from parser_port.io.torch_files import read_torch_file

logger = logging.getLogger(__name__)

_VOCABULARY_FILES = [
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spm.model",
    "sentencepiece.bpe.model",
]
_TOKENIZER_FILES = [
    *_VOCABULARY_FILES,
    *("merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_OWN_POOLER = "pooler.dense"
_OTHER_HEADS = (
    *("cls.", "lm_head.", "classifier.", "qa_outputs.", "pooler.", "pre_classifier.", "vocab_"),
    *("lm_predictions.", "mask_predictions.", "discriminator_predictions.", "generator_"),
    *("head.", "decoder.weight", "decoder.bias", "classification_head.", "final_logits_bias"),
)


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

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.sizes.model_type]

    def reader_and_sizes(self) -> tuple[PieceReader, EncoderSizes]:
        """The checkpoint's tokenizer and the sizes of its encoder.

        As Transformers would run it: the tokenizer says what segments and length there are.
        """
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
            found = {k: v for file in files for k, v in read(folder / file).items()}
            return without_copies(plain_names(found), self.architecture, self.source)
        raise InputError(f"{self.source} has no weights: {' or '.join(_WEIGHT_FILES)}.")

    def load_into(self, model: Any) -> None:
        """Fills the model's `encoder`, and its pooler if the checkpoint has one."""
        if not isinstance(getattr(model, "encoder", None), Encoder):
            raise InputError("A model that reads pieces keeps nli_jax.build_encoder's as .encoder.")
        kind, tensors = self.architecture, self.tensors()
        head = {ours: theirs for ours, theirs in kind.head.items() if ours != "output"}
        if f"{plain_name(head['pooler'])}.weight" not in tensors:  # It is no classifier.
            head = {"pooler": _OWN_POOLER} if f"{_OWN_POOLER}.weight" in tensors else {}
        if not head and hasattr(model, "pooler"):
            logger.info("%s has no pooler, so a new one is trained.", self.source)
        sources = plain_sources(model, kind._replace(head=head))
        dropped = [*kind.unread, *(name for name in tensors if name.startswith(_OTHER_HEADS))]
        fresh = weights.variables(model).keys() - sources.keys()
        weights.fill(model, tensors, self.source, sources, dropped, fresh)

    def _fetch(self, names: list[str]) -> Path:
        """A local folder that has those of `names` that exist."""
        if (folder := Path(self.source).expanduser()).is_dir():
            return folder
        if (name := HubName.of(self.source)) is None:
            raise InputError(f"{self.source!r} is neither a folder nor a Hugging Face hub name.")
        return name.fetch(names)
