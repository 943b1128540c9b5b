"""Checks claims against a document of any length."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nli_jax.applications.windows import Document
from nli_jax.data.labels import ENTAILMENT, entailment_classes
from nli_jax.data.pairs import Pair, Sentence, words_of
from parser_port.errors import InputError
from parser_port.tokenizer import replace_surrogates

if TYPE_CHECKING:
    from nli_jax.inference.scorer import PairScorer

_LEAST_ROOM = 8
_STEM_LETTERS = 5


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a document says of one claim.

    `evidence` is the passage that decided it, as the document has it.
    """

    claim: str
    label: str
    probabilities: dict[str, float]
    evidence: str


def _stems(text: str) -> set[str]:
    from spacy.lang.en.stop_words import STOP_WORDS

    return {word[:_STEM_LETTERS] for word in words_of(text) if word not in STOP_WORDS}


def _relevance(claim: str, passages: Sequence[str]) -> np.ndarray:
    """The claim's content words that each passage has, of which the rarer count more."""
    wanted = _stems(claim)
    shared = [wanted & _stems(passage) for passage in passages]
    counts = collections.Counter(itertools.chain(*shared))
    rarity = {stem: math.log(1 + len(passages) / count) for stem, count in counts.items()}
    return np.array([math.fsum(rarity[stem] for stem in own) for own in shared])


def deciding_window(
    claim: str, passages: Sequence[str], probabilities: np.ndarray, entailment: int
) -> int:
    """The surest of those that entail the claim, or else the surest of the most relevant.

    A contradiction cannot count wherever it is found: NLI models see one in unrelated text.
    """
    candidates = probabilities.argmax(axis=1) == entailment
    if not candidates.any():
        relevance = _relevance(claim, passages)
        candidates = relevance == relevance.max()
    return int((candidates * probabilities.max(axis=1)).argmax())


def check(scorer: PairScorer, text: str, claims: Iterable[str]) -> Iterator[Verdict]:
    """Streams the verdicts. Every window is scored for every claim."""
    entailment, pipeline = (
        entailment_classes(scorer.labels).index(ENTAILMENT),
        scorer.pipeline,
    )
    if not text.strip():
        raise InputError("The document is empty.")
    document = Document(replace_surrogates(text), pipeline.length_of)

    def pairs() -> Iterator[Pair]:
        for number, claim in enumerate(claims):
            hypothesis = Sentence(" ".join(replace_surrogates(claim).split()))
            if (
                not hypothesis.text
                or (room := pipeline.tokens_left_beside(hypothesis.text)) < _LEAST_ROOM
            ):
                fault = (
                    "too long for this model to read beside a passage"
                    if hypothesis.text
                    else "empty"
                )
                raise InputError(f"Claim {number + 1} is {fault}: {claim[:60]!r}")
            for span in document.windows(room):
                yield Pair(Sentence(document.premise(span)), hypothesis, id=(number, claim, span))

    for (_, claim), group in itertools.groupby(scorer.score(pairs()), lambda own: own[0].id[:2]):
        windows, scores = zip(*group, strict=True)
        passages = [window.premise.text for window in windows]
        best = deciding_window(claim, passages, np.exp(scores), entailment)
        said, span = scorer.prediction(scores[best]), windows[best].id[2]
        yield Verdict(claim, said.label, said.probabilities, document.text[slice(*span)])
