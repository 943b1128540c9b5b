"""Exports a transformer that uses no syntax, for Transformers or for ONNX Runtime."""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.runtime.outputs import FOLDER
from nli_jax.runtime.process_settings import prepare_process

OUTPUTS = {"output": (FOLDER, "onnx")}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    text = "a new folder for Transformers, or a file for ONNX Runtime"
    add = parser.add_argument
    add("--output", type=flags.path, required=True, metavar="DIR|FILE.onnx", help=text)


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.exporting import export

    print(export(arguments.model, arguments.output))
