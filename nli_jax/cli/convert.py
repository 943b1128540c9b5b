"""turn an AllenNLP, Hugging Face or MT-DNN checkpoint into ours"""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.runtime.outputs import FOLDER

OUTPUTS = {"output": (FOLDER,)}


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="FILE|FOLDER|HUB_NAME")
    add("--output", type=flags.path, required=True, metavar="DIR")
    add(
        "--labels",
        type=flags.names,
        action=flags.Once,
        metavar="a,b,c",
        help="the classes, in order",
    )
    add(
        "--tokenizer",
        metavar="FOLDER|HUB_NAME",
        help="for a BERT without one; default: BERT-base's",
    )


def run(arguments: Namespace) -> None:
    from nli_jax.convert.any_source import convert
    from nli_jax.convert.converted import BERT_TOKENIZER, Options

    options = Options(arguments.labels, arguments.tokenizer or BERT_TOKENIZER)
    print(convert(arguments.source, arguments.output, options))
