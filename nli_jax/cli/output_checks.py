"""Checks a command's outputs before it does any work."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nli_jax.data.sets.named import NAMED_SETS
from nli_jax.runtime.outputs import output_format
from nli_jax.runtime.protected_files import require_replaceable
from parser_port.errors import InputError

# Every flag of any command that can name a file to read.
_INPUT_FLAGS = (
    *("input", "data", "predictions", "document", "claims", "baseline", "candidate"),
    *("source", "sources", "parser", "imports"),
)


def check_outputs(arguments: Namespace, formats: Mapping[str, Sequence[str]]) -> None:
    """Refuses an output that would replace something of value, or whose name is misleading.

    `formats` has the command's output flags, each with the formats that it can write.
    """
    outputs = {flag: path for flag in formats if (path := getattr(arguments, flag))}
    for flag, path in outputs.items():
        require_replaceable(path, _inputs(arguments))
        output_format(path, formats[flag])
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise InputError(f"Two of --{', --'.join(outputs)} name the same file. Give each its own.")


def _inputs(arguments: Namespace) -> Iterator[Path]:
    """Yields the files that the command reads. A named set stands for all of its splits."""
    for flag in _INPUT_FLAGS:
        given = getattr(arguments, flag, None) or []
        for source in given if isinstance(given, list) else [given]:
            yield Path(source).expanduser()
            if named := NAMED_SETS.get(str(source).partition(":")[0]):
                yield from (file.path for file in map(named.at_hand, named.counts) if file)
