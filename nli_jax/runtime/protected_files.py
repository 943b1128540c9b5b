"""Stops an output from replacing a command's inputs or the files of a model or a run."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from nli_jax.runtime.outputs import is_stream
from nli_jax.runtime.workdir_paths import NAMES, WorkdirPaths
from parser_port.errors import InputError
from parser_port.io.text_files import STANDARD_INPUT

# Files that mark a model folder of nli-jax, the parser, Transformers or AllenNLP.
_MODEL_MARKS = (
    *("model.json", "parser.json", "weights.th"),
    *("model*.safetensors", "pytorch_model*.bin"),
)
_MODEL_FILES = re.compile(
    r"(model|source|words|vectors|pieces|parser|tagger|config|vocab|tokenizer(_config)?"
    r"|special_tokens_map|added_tokens|.*\.index)\.json|(vocab|merges)\.txt|README\.md"
    r"|.*\.(safetensors|npy|bin|model|th)|vocabulary/.*"
)
_VERSIONED_JSON = re.compile(rb'\{\s*"format_version"')


def require_replaceable(output: Path, inputs: Iterable[Path]) -> None:
    """Raises InputError if `output` is an input, is read-only, or belongs to a model or a run."""
    for source in inputs:
        with contextlib.suppress(OSError):
            status = os.fstat(0) if source == STANDARD_INPUT else source.stat()
            if output.is_file() and os.path.samestat(output.stat(), status):
                raise InputError(f"{output} would overwrite the input, {source}. Choose another.")
    if is_stream(output):
        return
    if owner := _owner(output.absolute()) or _owner(output.resolve()):
        raise InputError(f"{output} belongs to {owner}, so no output may go there. Choose another.")
    if output.is_file() and not os.access(output, os.W_OK):
        raise InputError(f"{output} is read-only. Choose another file.")


def _owner(path: Path) -> str | None:
    """Names the model or run that has a file at `path`, or would write one there."""
    for folder in path.parents:
        name = path.relative_to(folder)
        if is_versioned_json(WorkdirPaths(folder).config) and NAMES.is_written_by_a_run(name):
            return f"the run in {folder}"
        is_model_file = _MODEL_FILES.fullmatch(name.as_posix()) and len(name.parts) < 3
        if is_model_file and any(any(folder.glob(mark)) for mark in _MODEL_MARKS):
            return f"the model in {folder}"
    return "a run, as its record" if is_versioned_json(path) else None


def is_versioned_json(path: Path) -> bool:
    """Returns whether a file starts with `format_version`, as nli-jax's saved JSON files do."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return bool(_VERSIONED_JSON.match(file.read(64)))
