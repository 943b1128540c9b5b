"""Picks the pairs whose answer a tree could change, from their words alone, and parses those."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nli_jax.applications.grounding.splitting import sentence_ends
from nli_jax.applications.structure.edits import difference
from nli_jax.applications.structure.findings import Trees
from nli_jax.applications.structure.overlap import has_same_words
from nli_jax.applications.structure.tree_model import MAX_TOKENS, english_words
from nli_jax.data.pairs import Pair
from nli_jax.syntax.english import is_surely_english
from nli_jax.syntax.polarity import may_be_operator
from nli_jax.syntax.tree import Tree
from parser_port.parser import Parse, Parser
from parser_port.tokenizer import replace_surrogates, tokenize

_WORD = re.compile(r"n'?t\b|[^\W_]+?(?=n't)|(?:do|does|did|is|are|was|ca|wo)(?=nt\b)|[^\W_]+")
_LONGEST_PAIR = 10_000  # In characters. No checkpoint reads all of a longer one.


class Candidate(NamedTuple):
    """Holds one sentence of a premise that is close to the hypothesis of the pair `number`."""

    number: int
    sentence: str
    hypothesis: str
    has_operator: bool
    has_same_words: bool


class Parsed(NamedTuple):
    """Holds a candidate with the parses of its sentence and its hypothesis."""

    candidate: Candidate
    parses: tuple[Parse, Parse]

    @property
    def trees(self) -> Trees:
        return Trees(*map(Tree.of, self.parses))


def sentences_of(text: str) -> list[str]:
    """Splits a text into sentences, each on one line."""
    text = " ".join(replace_surrogates(text).split())
    ends = sentence_ends(text)
    return [text[start:end].strip() for start, end in zip([0, *ends], [*ends, None], strict=True)]


def _words(text: str) -> list[str]:
    """Splits a text roughly as the parser's tokenizer does, which is slow to load."""
    return _WORD.findall(text.lower().replace("\u2019", "'"))


def candidates(number: int, pair: Pair) -> Iterator[Candidate]:
    """Yields each sentence of a premise that has the hypothesis's words, or nearly."""
    if pair.characters > _LONGEST_PAIR:
        return
    hypothesis, *more = sentences_of(pair.hypothesis.text)
    wanted = _words(hypothesis)
    for sentence in sentences_of(pair.premise.text) if not more else ():
        if max(len(words := _words(sentence)), len(wanted)) > MAX_TOKENS:
            continue
        has_operator = any(word == "or" or may_be_operator(word) for word in (*words, *wanted))
        has_operator = has_operator and bool(difference(words, wanted))
        if (has_same := has_same_words(words, wanted)) or has_operator:
            yield Candidate(number, sentence, hypothesis, has_operator, has_same)


def parse_english(found: Sequence[Candidate], parser: Parser) -> list[Parsed]:
    """Parses the candidates whose two sentences are English statements, each sentence once."""
    texts = dict.fromkeys(text for each in found for text in (each.sentence, each.hypothesis))
    tokens = {text: tokenize(text) for text in texts}

    def is_usable(*sides: list[str]) -> bool:
        is_short = all(0 < len(side) <= MAX_TOKENS and "?" not in side for side in sides)
        return is_short and is_surely_english([*sides[0], *sides[1]], english_words())

    usable = [each for each in found if is_usable(tokens[each.sentence], tokens[each.hypothesis])]
    texts = dict.fromkeys(text for each in usable for text in (each.sentence, each.hypothesis))
    parses = dict(zip(texts, parser.parse([tokens[text] for text in texts]), strict=True))
    return [Parsed(each, (parses[each.sentence], parses[each.hypothesis])) for each in usable]
