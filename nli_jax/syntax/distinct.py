"""Spares the parser the sentences that recur, as a premise does with each of its hypotheses."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from nli_jax.data.pairs import Sentence
from parser_port.parser import Sentences, Tags

T = TypeVar("T")


def once_each(
    run: Callable[[Sentences, Tags], Sequence[T]], sentences: Iterable[Sentence]
) -> list[T]:
    """What `Parser.encode` or `Parser.parse` gives for each tokenised sentence."""
    keys = [(sentence.tokens or (), sentence.tags) for sentence in sentences]
    distinct = list(dict.fromkeys(keys))
    results = run([tokens for tokens, _ in distinct], [tags for _, tags in distinct])
    found = dict(zip(distinct, results, strict=True))
    return [found[key] for key in keys]
