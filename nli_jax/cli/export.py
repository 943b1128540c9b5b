"""write a transformer without syntax as a folder for Transformers"""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.runtime.outputs import FOLDER

OUTPUTS = {"output": (FOLDER,)}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("--output", type=flags.path, required=True, metavar="DIR")


def run(arguments: Namespace) -> None:
    from nli_jax.convert.export import export_classifier
    from nli_jax.loading import find_folder

    export_classifier(find_folder(arguments.model), arguments.output)
    print(f"Wrote {arguments.output}, which Transformers loads as a sequence classifier.")
