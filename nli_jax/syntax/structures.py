"""Encodes a pair's parse as an array, for models that read trees instead of encoder states.

The array has `ROWS` rows, and a column for each token of the longer sentence. Words count from 1,
so that 0 can mean both "no word" and padding.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from nli_jax.data.pairs import Pair, Sentence
from nli_jax.syntax.phrase_graph import phrase_graph
from parser_port.parser import Parse, Parser, Sentences, Tags

T = TypeVar("T")
ROWS = 4


def run_deduplicated(
    run: Callable[[Sentences, Tags], Sequence[T]], sentences: Iterable[Sentence]
) -> list[T]:
    """Applies `Parser.encode` or `Parser.parse` to tokenised sentences, running duplicates once."""
    keys = [(sentence.tokens or (), sentence.tags) for sentence in sentences]
    distinct = list(dict.fromkeys(keys))
    results = run([tokens for tokens, _ in distinct], [tags for _, tags in distinct])
    by_key = dict(zip(distinct, results, strict=True))
    return [by_key[key] for key in keys]


def _padded_rows(rows: Sequence[Sequence[int]], pair: Pair) -> np.ndarray:
    array = np.zeros((ROWS, max(len(side.tokens or ()) for side in pair.sentences)), np.float32)
    for row, values in zip(array, rows, strict=True):
        row[: len(values)] = values
    return array


def trees(parser: Parser, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """Returns four rows a pair: the premise's heads and relation ids, then the hypothesis's."""
    parses = run_deduplicated(parser.parse, (side for pair in pairs for side in pair.sentences))
    return tree_arrays(parser, pairs, parses)


def tree_arrays(parser: Parser, pairs: Sequence[Pair], parses: Sequence[Parse]) -> list[np.ndarray]:
    """Returns the arrays of `trees`, given the parse of each premise and hypothesis in turn."""
    numbers = {label: number for number, label in enumerate(parser.spec.labels)}
    rows = [[parse.heads, [numbers[label] for label in parse.labels]] for parse in parses]
    return [_padded_rows(rows[2 * n] + rows[2 * n + 1], pair) for n, pair in enumerate(pairs)]


def phrases(parser: Parser, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """Returns four rows a pair: the fields of the hypothesis's `PhraseGraph`."""
    parses = run_deduplicated(parser.parse, (pair.hypothesis for pair in pairs))
    return list(map(_padded_rows, map(phrase_graph, parses), pairs))


STRUCTURES = {"trees": trees, "phrases": phrases}
