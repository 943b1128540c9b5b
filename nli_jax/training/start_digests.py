"""Hashes the inputs of a run that its config only names: weights, vectors and a model's code."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nli_jax.config import flatten
from nli_jax.convert.hub import HubName
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.sets.named import training_treebank
from nli_jax.data.vectors.sources import local_vectors
from nli_jax.inference import model_folder
from nli_jax.loading import find_folder
from nli_jax.models.code_digest import code_digest
from nli_jax.models.registry import find_model
from nli_jax.runtime.buckets import is_remote
from nli_jax.runtime.file_digests import file_digest, files_digest
from parser_port.errors import InputError
from parser_port.folder import WEIGHTS, find_parser

MODEL_CODE = "model.code"


def start_digests(config: Mapping[str, Any], *, download: bool = False) -> dict[str, str]:
    """Returns a hash for each field that names starting weights, and for a user's model code.

    A source that cannot be reached is left out, since a resumed run no longer needs it. A bucket or
    the Hugging Face hub is contacted only if `download` is set.
    """
    fields = flatten(config)
    kind = find_model(fields["model.name"])
    found: dict[str, str | None] = {}
    if kind and kind.registered_by:
        found[MODEL_CODE] = code_digest(kind.build)
    if model := next(filter(fields.get, ("train.init_from", "encoder")), None):
        with contextlib.suppress(InputError):
            found[model] = _model_digest(fields[model], download)
    elif vectors := local_vectors(fields.get("vectors", "random")):
        found["vectors"] = file_digest(*vectors)
    if treebank := fields.get("data.made_from"):
        with contextlib.suppress(InputError):
            found["data.made_from"] = file_digest(*training_treebank(treebank))
    parses = fields.get("syntax.fusion", "none") != "none" or (kind and kind.structure)
    if (parses or fields.get("data.made_pairs")) and fields["syntax.parser"] != "bundled":
        with contextlib.suppress(InputError):
            parser = find_parser(fields["syntax.parser"])
            found["syntax.parser"] = files_digest([parser, parser / WEIGHTS, parser / "weights.th"])
    return {field: digest for field, digest in found.items() if digest}


def _model_digest(source: str, download: bool) -> str | None:
    if is_remote(source) and not download:
        return None
    if is_remote(source) or model_folder.is_model(Path(source).expanduser()):
        return files_digest(model_folder.defining_files(find_folder(source)))
    name = HubName.of(source)
    may_be_private = name is not None and name.may_be_a_path  # Such a name is not sent anywhere.
    return files_digest(Checkpoint(source, download and not may_be_private).files())


def changed_fields(saved: Mapping[str, str], present: Mapping[str, str]) -> list[str]:
    """Returns the fields that have a hash in both `saved` and `present`, if the hashes differ."""
    return sorted(field for field in saved.keys() & present if saved[field] != present[field])
