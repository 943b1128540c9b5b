"""A dependency tree that a rule can ask questions of."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

Words = tuple[str, ...]
NOUNS = ("NN", "NNS", "NNP", "NNPS")
ROOT = -1


@dataclasses.dataclass(frozen=True)
class Tree:
    """Penn Treebank tags and UD relations. A word is its position, and the root's head is ROOT."""

    tokens: Words
    tags: Words
    heads: tuple[int, ...]
    relations: Words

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

    def children(self, word: int, *relations: str) -> list[int]:
        """Those that stand in one of `relations`, or all of them."""
        own = self._children.get(word, [])
        return [child for child in own if not relations or self.relations[child] in relations]

    def span(self, word: int) -> list[int]:
        """The word and all that depends on it, in order."""
        return sorted([word, *(own for child in self.children(word) for own in self.span(child))])

    def lower(self, word: int) -> str:
        return self.tokens[word].lower()

    def words(self, positions: Iterable[int]) -> Words:
        """Without the capital that only begins the sentence, so that they can stand anywhere."""
        return tuple(
            self.lower(word) if word == 0 and not self._has_own_capital else self.tokens[word]
            for word in positions
        )

    def exchanged(self, kept: Iterable[int], first: Sequence[int], second: Sequence[int]) -> Words:
        """The kept words, with each of two phrases in the other's place."""
        put: dict[int, Sequence[int]] = dict.fromkeys([*first, *second], ())
        put |= {first[0]: second, second[0]: first}
        return self.words(word for own in kept for word in put.get(own, [own]))

    @property
    def _has_own_capital(self) -> bool:
        first = self.tokens[0]
        return self.tags[0].startswith("NNP") or first == "I" or first[1:] != first[1:].lower()
