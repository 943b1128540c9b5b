"""A dependency tree with the queries that the rules need."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from parser_port.parser import Parse

Words = tuple[str, ...]
NOUNS = ("NN", "NNS", "NNP", "NNPS")
SUBJECTS = ("nsubj", "nsubj:pass")
FINITE = ("VBD", "VBZ", "VBP")
ROOT = -1


def text_of(words: Words) -> str:
    """Joins tokens into text, with no space before a comma or a clitic, or around a hyphen."""
    text = re.sub(r" (?=(?:,|['\u2019](?:s|re|ve|ll|d|m)?)(?: |$))|(?<=\$) ", "", " ".join(words))
    return text.replace(" - ", "-")


@dataclasses.dataclass(frozen=True)
class Tree:
    """Holds a parse with Penn Treebank tags and Universal Dependencies relations.

    A word is identified by its position, counted from 0. The root's head is `ROOT`.
    """

    tokens: Words
    tags: Words
    heads: tuple[int, ...]
    relations: Words

    @classmethod
    def of(cls, parse: Parse) -> Self:
        """Converts the parser's output, in which heads count from 1."""
        heads = tuple(head - 1 for head in parse.heads)
        # Rules climb by relation, so a root with another label would send them past the top.
        both = zip(heads, parse.labels, strict=True)
        relations = tuple("root" if head == ROOT else label for head, label in both)
        return cls(tuple(parse.tokens), tuple(parse.tags), heads, relations)

    def as_parse(self) -> Parse:
        """Converts back to the parser's form."""
        heads = [head + 1 for head in self.heads]
        return Parse(list(self.tokens), list(self.tags), heads, list(self.relations))

    @functools.cached_property
    def _children(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for word, head in enumerate(self.heads):
            found.setdefault(head, []).append(word)
        return found

    @property
    def root(self) -> int:
        return self.heads.index(ROOT)

    @property
    def positions(self) -> range:
        return range(len(self.tokens))

    @functools.cached_property
    def is_malformed(self) -> bool:
        """Says whether arcs cross, or a word has two subjects or two objects: a wrong parse."""
        return any(
            (span := self.span(word))[-1] - span[0] >= len(span)
            or len(self.children(word, "nsubj", "nsubj:pass")) > 1
            or len(self.children(word, "obj")) > 1
            for word in self.positions
        )

    def path_to_root(self, word: int) -> Iterator[int]:
        """Yields a word, its head, that word's head, and so on up to the root."""
        while word != ROOT:
            yield word
            word = self.heads[word]

    def children(self, word: int, *relations: str) -> list[int]:
        """Returns a word's dependents that have one of `relations`, or all if none is given."""
        children = self._children.get(word, [])
        return [child for child in children if not relations or self.relations[child] in relations]

    def span(self, word: int) -> list[int]:
        """Returns the positions of a word and all its descendants, in sentence order."""
        return sorted([word, *self.spans(self.children(word))])

    def spans(self, words: Iterable[int]) -> list[int]:
        """Returns the positions of several words and all their descendants."""
        return [position for word in words for position in self.span(word)]

    def lower(self, word: int) -> str:
        return self.tokens[word].lower()

    def dependent_words(self, word: int, *relations: str) -> list[str]:
        """Returns the lower-case tokens of the dependents that `children` finds."""
        return [self.lower(child) for child in self.children(word, *relations)]

    def words(self, positions: Iterable[int]) -> Words:
        """Returns the tokens at `positions`, undoing the capital that only starts the sentence."""
        return tuple(
            self.lower(word) if word == 0 and not self._keeps_capital else self.tokens[word]
            for word in positions
        )

    def exchanged(self, kept: Iterable[int], first: Sequence[int], second: Sequence[int]) -> Words:
        """Returns the tokens at the positions `kept`, with two phrases swapped."""
        swaps: dict[int, Sequence[int]] = dict.fromkeys([*first, *second], ())
        swaps |= {first[0]: second, second[0]: first}
        return self.words(word for position in kept for word in swaps.get(position, [position]))

    @property
    def _keeps_capital(self) -> bool:
        first = self.tokens[0]
        return self.tags[0].startswith("NNP") or first == "I" or first[1:] != first[1:].lower()
