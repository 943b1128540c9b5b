"""Converts an AllenNLP, Hugging Face or MT-DNN checkpoint to a model folder."""

from argparse import ArgumentParser, Namespace

from nli_jax.cli import flags
from nli_jax.runtime.outputs import FOLDER

OUTPUTS = {"output": (FOLDER,)}


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="FILE|FOLDER|HUB_NAME", help="the checkpoint")
    add("--output", type=flags.path, required=True, metavar="DIR", help="the folder to write")
    text = "the class names in the order of the logits, if the checkpoint does not have them"
    add("--labels", type=flags.names, action=flags.Once, metavar="a,b,c", help=text)
    text = "the tokenizer for a BERT checkpoint that has none; default: BERT-base's"
    add("--tokenizer", metavar="FOLDER|HUB_NAME", help=text)


def run(arguments: Namespace) -> None:
    from nli_jax.convert.any_source import convert
    from nli_jax.convert.converted import BERT_TOKENIZER, Options

    options = Options(arguments.labels, arguments.tokenizer or BERT_TOKENIZER)
    print(convert(arguments.source, arguments.output, options))
