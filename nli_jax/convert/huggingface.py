"""Reads a Hugging Face checkpoint, from the hub or a folder, without PyTorch."""

import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np

from nli_jax.convert import tokenizer
from nli_jax.convert.encoder_config import encoder_sizes
from nli_jax.convert.hub import HubName, refuse_file_or_address
from nli_jax.convert.tensor_names import plain_name, plain_names, plain_sources, without_copies
from nli_jax.inference.linked_weights import read_tensors
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.table import ARCHITECTURES, Architecture
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.storage import read_json, refuse_lfs_pointer

logger = logging.getLogger(__name__)

# In the order in which Transformers looks for them.
_WEIGHT_FILES = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
_ADAPTER = "adapter_config.json"
_ENCODER_POOLER = "pooler.dense"
# The tensors of a checkpoint's heads, which are dropped when only its encoder is wanted.
_HEAD_PREFIXES = (
    *("cls.", "lm_head.", "classifier.", "qa_outputs.", "pooler.", "pre_classifier.", "vocab_"),
    *("lm_predictions.", "mask_predictions.", "discriminator_predictions.", "generator_"),
    *("head.", "decoder.weight", "decoder.bias", "classification_head.", "final_logits_bias"),
)


class Checkpoint:
    """Reads a Transformers folder or hub model. Without `download`, only cached files are used."""

    def __init__(self, source: str, download: bool = True):
        self.source, self._download = source, download

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        folder = self._fetch(["config.json", _ADAPTER])
        if (folder / _ADAPTER).is_file():  # Transformers applies it if PEFT is installed.
            raise InputError(
                f"{self.source} has a PEFT adapter, which is not supported. Merge it into its base "
                "model with PEFT's merge_and_unload(), and save that in a new folder. For the base "
                f"model alone, remove {_ADAPTER}."
            )
        if not isinstance(config := read_json(folder / "config.json"), dict):
            raise InputError(f"The config.json of {self.source} describes no model.")
        return config

    @functools.cached_property
    def sizes(self) -> EncoderSizes:
        return encoder_sizes(self.config, self.source)

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.sizes.model_type]

    def featurizer_and_sizes(self) -> tuple[SubwordFeaturizer, EncoderSizes]:
        """Returns the featurizer and the encoder's sizes, set up as Transformers would run them."""
        return tokenizer.featurizer_and_sizes(self._tokenizer(self.sizes), self.sizes, self.source)

    def featurizer(self, sizes: EncoderSizes | None = None) -> SubwordFeaturizer:
        """Returns this checkpoint's tokenizer, for its own encoder or for another with `sizes`."""
        if sizes is None:
            return self.featurizer_and_sizes()[0]
        loaded = self._tokenizer(sizes, hint=" Name the right one with --tokenizer.")
        return tokenizer.featurizer_of(loaded, sizes.max_pieces)

    def _tokenizer(self, sizes: EncoderSizes, hint: str = "") -> Any:
        self._tokenizer_files()
        return tokenizer.load_tokenizer(self._fetch(["config.json"]), sizes, self.source, hint)

    def _tokenizer_files(self) -> list[Path]:
        folder = self._fetch(list(tokenizer.TOKENIZER_FILES))
        files = sorted({file for name in tokenizer.TOKENIZER_FILES for file in folder.glob(name)})
        for file in files:
            refuse_lfs_pointer(file)
        return files

    def weight_files(self) -> list[Path]:
        """Returns the weight file, or the shards, that Transformers would read."""
        named = self.config.get("transformers_weights")
        for name in [Path(named).name] if named else _WEIGHT_FILES:
            if (file := self._fetch([name]) / name).is_file() and name.endswith(".json"):
                shards = sorted({Path(s).name for s in read_json(file)["weight_map"].values()})
                folder = self._fetch(shards)
                return [folder / shard for shard in shards]
            if file.is_file():
                return [file]
        expected = named or "model.safetensors or pytorch_model.bin"
        raise InputError(f"{self.source} has no weights: {expected}.")

    def files(self) -> list[Path]:
        """Returns every file that decides what this checkpoint computes."""
        config = self._fetch(["config.json"]) / "config.json"
        return [config, *self.weight_files(), *self._tokenizer_files()]

    def tensors(self) -> dict[str, np.ndarray]:
        """Reads all tensors, under their `plain_name` and without tied copies."""
        tensors = read_tensors(self.weight_files())
        self._saved_names = {plain_name(name): name for name in tensors}
        return without_copies(plain_names(tensors), self.architecture, self.source)

    def saved_name(self, plain: str) -> str:
        """Returns the name in the files of a tensor, or of its tied copy, after `tensors`."""
        copies = (copy for copy, original in self.architecture.copies.items() if original == plain)
        return next(filter(None, map(self._saved_names.get, [plain, *copies])))

    def load_into(self, model: Any) -> None:
        """Fills the model's `encoder`, and its pooler if the checkpoint has one."""
        if not isinstance(getattr(model, "encoder", None), Encoder):
            raise InputError("The model must keep the result of nli_jax.build_encoder as .encoder.")
        architecture, tensors = self.architecture, self.tensors()
        head = {module: name for module, name in architecture.head.items() if module != "output"}
        if f"{plain_name(head['pooler'])}.weight" not in tensors:  # This is not a classifier.
            head = {"pooler": _ENCODER_POOLER} if f"{_ENCODER_POOLER}.weight" in tensors else {}
        if not head and hasattr(model, "pooler"):
            logger.info("%s has no pooler, so a new one is trained.", self.source)
        sources = plain_sources(model, architecture._replace(head=head))
        dropped = [
            *architecture.unread,
            *(name for name in tensors if name.startswith(_HEAD_PREFIXES)),
        ]
        fresh = weights.variables(model).keys() - sources.keys()
        weights.fill(model, tensors, self.source, sources, dropped, fresh)

    def _fetch(self, names: list[str]) -> Path:
        """Returns a local folder with the files that match `names`, downloading them if needed."""
        if (folder := Path(self.source).expanduser()).is_dir():
            return folder
        if (name := HubName.of(self.source)) is None:
            refuse_file_or_address(self.source)
            raise InputError(f"{self.source!r} is neither a folder nor a Hugging Face hub name.")
        return name.fetch(names, self._download)
