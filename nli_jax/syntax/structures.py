"""A pair's parse as numbers, for the models that read it and not the parser's states.

A structure has `ROWS` rows, and a column for each token of the longer sentence. Words count from 1,
so that 0 is no word and pads.
"""

from collections.abc import Sequence

import numpy as np

from nli_jax.data.pairs import Pair
from nli_jax.syntax.phrase_graph import phrase_graph
from nli_jax.syntax.source import once_each
from parser_port.parser import Parser

ROWS = 4


def _laid_out(rows: Sequence[Sequence[int]], pair: Pair) -> np.ndarray:
    laid = np.zeros((ROWS, max(len(side.tokens or ()) for side in pair.sentences)), np.float32)
    for row, values in zip(laid, rows, strict=True):
        row[: len(values)] = values
    return laid


def trees(parser: Parser, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """The premise's heads and relations, then the hypothesis's."""
    numbers = {label: number for number, label in enumerate(parser.spec.labels)}
    parses = once_each(parser.parse, (sentence for pair in pairs for sentence in pair.sentences))
    rows = [[parse.heads, [numbers[label] for label in parse.labels]] for parse in parses]
    return [_laid_out(rows[2 * n] + rows[2 * n + 1], pair) for n, pair in enumerate(pairs)]


def phrases(parser: Parser, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """The hypothesis's `PhraseGraph`."""
    parses = once_each(parser.parse, (pair.hypothesis for pair in pairs))
    return list(map(_laid_out, map(phrase_graph, parses), pairs))


STRUCTURES = {"trees": trees, "phrases": phrases}
