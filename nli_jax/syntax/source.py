"""The parser that `syntax.parser` names."""

import parser_port
from nli_jax.runtime.locations import Release
from nli_jax.syntax.untrained import untrained_parser
from parser_port.parser import Parser

_PTB_ARCHIVE = "biaffine-dependency-parser-ptb-2020.04.06.tar.gz"
_PTB = Release(f"https://storage.googleapis.com/allennlp-public-models/{_PTB_ARCHIVE}")


def open_parser(source: str, seed: int = 0) -> Parser:
    if source == "untrained":
        return untrained_parser(parser_port.load(), seed)
    if source == "bundled":
        return parser_port.load()
    if source == "allennlp-ptb":
        return parser_port.load(_PTB.find(_PTB_ARCHIVE).path)
    return parser_port.load(source)
