"""Checks a list of claims against one document, and answers in the model's own labels."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nli_jax.applications.grounding.answers import THRESHOLD, CheckedAnswer, check_answers
from nli_jax.applications.grounding.results import SUPPORTED, Evidence, Verdict
from nli_jax.applications.grounding.statements import Statement
from nli_jax.applications.grounding.words import stems
from nli_jax.data.formats.answer_rows import answer_row
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, entailment_classes
from nli_jax.inference.scorer import PairScorer
from parser_port.errors import InputError

_LEAST_OVERLAP = 0.5  # A passage with less of a claim's words is too unrelated to contradict it.
_LONGEST_EVIDENCE = 2000  # In characters.


def check_claims(
    scorer: PairScorer,
    document: str,
    claims: Iterable[tuple[Any, str]],
    threshold: float = THRESHOLD,
) -> Iterator[tuple[Any, Verdict]]:
    """Yields the id and the verdict of each (id, claim). Each claim is checked as an answer is."""
    if not any(map(str.isalnum, document)):
        raise InputError("The document is empty.")
    rows = (answer_row(claim, document)._replace(id=claim_id) for claim_id, claim in claims)
    for checked in check_answers(scorer, rows, threshold, literal=True):
        yield checked.row.id, _verdict(checked, scorer.labels, document)


def _verdict(checked: CheckedAnswer, labels: list[str], document: str) -> Verdict:
    row, result, weakest = checked
    if weakest is None:
        return Verdict(row.answer, None, {}, "", 0.0, [], "The claim is empty.")
    classes = entailment_classes(labels)
    entailment = classes.index(ENTAILMENT)
    others = _other_classes(weakest, classes)
    probabilities = others * (1 - result.score)
    probabilities[entailment] = result.score
    label = labels[entailment if result.label == SUPPORTED else others.argmax()]
    passages = list(dict.fromkeys(e for sentence in result.sentences for e in sentence.evidence))
    by_label = dict(zip(labels, probabilities.tolist(), strict=True))
    evidence = _one_stretch(passages, weakest.text, document)
    return Verdict(
        row.answer, label, by_label, evidence, result.score, passages, reason=weakest.reason
    )


def _other_classes(statement: Statement, classes: list[str]) -> np.ndarray:
    """Returns how the probability that is not entailment's is shared among the other classes.

    NLI models see contradictions in unrelated text, so there that share goes to neutral.
    """
    shares = statement.probabilities + np.finfo(float).tiny
    shares[classes.index(ENTAILMENT)] = 0
    is_unrelated = statement.sources.coverage(statement.text, statement.passage) < _LEAST_OVERLAP
    if is_unrelated and {NEUTRAL, CONTRADICTION} <= set(classes):
        shares[classes.index(NEUTRAL)] += shares[classes.index(CONTRADICTION)]
        shares[classes.index(CONTRADICTION)] = 0
    return shares / shares.sum()


def _one_stretch(passages: list[Evidence], claim: str, document: str) -> str:
    """Returns the text from the first passage to the last, or if that is long the best passage."""
    start, end = min(p.start for p in passages), max(p.end for p in passages)
    if end - start <= _LONGEST_EVIDENCE:
        return document[start:end]
    wanted = set(stems(claim))
    return max(passages, key=lambda passage: len(wanted & set(stems(passage.text)))).text
