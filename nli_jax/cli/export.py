"""Exports a transformer that uses no syntax as a folder that Transformers can load."""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.runtime.outputs import FOLDER

OUTPUTS = {"output": (FOLDER,)}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    add = parser.add_argument
    add("--output", type=flags.path, required=True, metavar="DIR", help="the folder to write")


def run(arguments: Namespace) -> None:
    from nli_jax.convert.export import export_classifier
    from nli_jax.loading import find_folder

    export_classifier(find_folder(arguments.model), arguments.output)
    print(f"Wrote {arguments.output}, which Transformers loads as a sequence classifier.")
