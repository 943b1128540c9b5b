"""Builds a featurizer from a checkpoint's tokenizer, and checks it against Transformers."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.models.encoders.base import EncoderSizes
from parser_port.errors import InputError
from parser_port.io.storage import read_json

_VOCABULARIES = ("tokenizer*.json", "vocab.txt", "vocab.json", "*.model")
TOKENIZER_FILES = (*_VOCABULARIES, "merges.txt", "special_tokens_map.json", "added_tokens.json")
_PROBE = ("A Café's  dog, 犬, runs.", "It moves")


def load_tokenizer(folder: Path, sizes: EncoderSizes, origin: object, hint: str = "") -> Any:
    """Loads a tokenizer with Transformers. Raises InputError if it does not fit the encoder."""
    # Without this check Transformers would make a tokenizer that knows no words.
    found = {file.name for pattern in _VOCABULARIES for file in folder.glob(pattern)}
    if not found - {"tokenizer_config.json"}:
        raise InputError(
            f"{origin} has no tokenizer: tokenizer.json, vocab.txt, vocab.json or a .model file."
        )
    from transformers import AutoConfig, AutoTokenizer

    try:
        has_config = (folder / "config.json").is_file()
        has_type = has_config and "model_type" in read_json(folder / "config.json")
        config = None if has_type else AutoConfig.for_model(sizes.model_type)
        loaded = AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False)
        tokenizer = loaded.backend_tokenizer
    except Exception as error:  # The libraries raise many types, a bare Exception among them.
        raise InputError(f"The tokenizer of {origin} cannot be used: {error}") from error
    if (vocab_size := tokenizer.get_vocab_size()) > sizes.vocab_size:
        raise InputError(
            f"The tokenizer of {origin} has {vocab_size:,} tokens, but the model has embeddings "
            f"for only {sizes.vocab_size:,}.{hint}"
        )
    if vocab_size <= len(set(loaded.all_special_ids)) + 1:
        raise InputError(
            f"The tokenizer of {origin} knows no words: its class, {type(loaded).__name__}, does "
            "not read these files. Set tokenizer_class in its tokenizer_config.json."
        )
    return loaded


def featurizer_of(loaded: Any, max_pieces: int) -> SubwordFeaturizer:
    """Wraps a Transformers tokenizer as a featurizer, with the settings that it would save."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            loaded.save_pretrained(scratch)
        except Exception as error:  # A full disk is a bare Exception here.
            raise InputError(f"{scratch} could not be written: {error}") from error
        settings = read_json(Path(scratch, "tokenizer_config.json"))
    settings |= {"split_special_tokens": True} if loaded.split_special_tokens else {}
    return SubwordFeaturizer(loaded.backend_tokenizer, settings, max_pieces)


def featurizer_and_sizes(
    loaded: Any, sizes: EncoderSizes, origin: object
) -> tuple[SubwordFeaturizer, EncoderSizes]:
    """Returns a featurizer and encoder sizes that follow a tokenizer's segments and truncation."""
    segments = loaded("a", "a").get("token_type_ids") or [0]
    if segments != sorted(segments) or segments[-1] > 1:
        raise InputError(f"{origin} numbers segments as {segments}, which is not supported.")
    # A probe pair checks that the featurizer gives the same ids as Transformers.
    probe = (_PROBE[0], f"{_PROBE[1]} {loaded.sep_token or ''}".strip())
    expected = loaded(*probe, verbose=False)["input_ids"]
    featurizer = featurizer_of(loaded, min(sizes.max_pieces, int(loaded.model_max_length)))
    featurizer = dataclasses.replace(featurizer, cut_side=loaded.truncation_side)
    if 1 in segments:
        offset = segments.index(1) - len(loaded.tokenize("a"))
        featurizer = dataclasses.replace(featurizer, second_offset=offset)
    untruncated = dataclasses.replace(featurizer, max_pieces=2 * len(expected))
    ids = untruncated.encode([Pair(Sentence(probe[0]), Sentence(probe[1]))]).ids
    if ids.values[: ids.shapes[0, 0]].tolist() != expected:
        raise InputError(
            f"The tokenizer of {origin}, a {type(loaded).__name__}, does work in Python that its "
            "tokenizer.json does not describe, which is not supported."
        )
    return featurizer, dataclasses.replace(sizes, reads_segments=1 in segments)
