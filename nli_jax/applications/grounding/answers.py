"""Checks answers against their sources, and gives a verdict on each sentence and on the whole."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import NamedTuple

from nli_jax.applications.grounding.claims import Claim, read_claims
from nli_jax.applications.grounding.passages import Sources
from nli_jax.applications.grounding.results import (
    SUPPORTED,
    UNSUPPORTED,
    AnswerCheck,
    SentenceCheck,
)
from nli_jax.applications.grounding.statements import Statement, score_statements
from nli_jax.data.formats.answer_rows import AnswerRow
from nli_jax.data.labels import entailment_classes
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.scorer import PairScorer
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.tokenizer import replace_surrogates

THRESHOLD = 0.5
_ROWS_AT_ONCE = 64
_LONGEST_SENTENCE = 500  # In characters. A longer one is read in parts.
_NO_SOURCES = "The sources are empty."


class CheckedAnswer(NamedTuple):
    """A row with its result, and the statement that decided the score, if the model read any."""

    row: AnswerRow
    result: AnswerCheck
    weakest: Statement | None


def require_threshold(threshold: float) -> float:
    if not isinstance(threshold, Real) or not 0 < threshold <= 1:
        raise InputError(f"The threshold must be above 0 and at most 1, not {threshold!r}.")
    return threshold


def check_answers(
    scorer: PairScorer,
    rows: Iterable[AnswerRow],
    threshold: float = THRESHOLD,
    *,
    literal: bool = False,
) -> Iterator[CheckedAnswer]:
    """Yields each row's result, in order. A few rows at a time share batches.

    With `literal`, an answer that seems to claim nothing is checked as it is written.
    """
    require_threshold(threshold)
    entailment_classes(scorer.labels)
    pipeline, remaining = scorer.pipeline, iter(rows)
    longest = max(40, min(_LONGEST_SENTENCE, 2 * pipeline.longest))

    @functools.lru_cache(maxsize=1)  # Rows in succession often have the same sources.
    def indexed(texts: tuple[str, ...]) -> Sources:
        return Sources(texts, pipeline.length_of, longest)

    previous: Sequence[str] = ()

    def new_characters(row: AnswerRow) -> int:
        nonlocal previous
        shared, previous = row.sources == previous, row.sources
        return len(row.answer) if shared else row.characters

    while chunk := take(remaining, _ROWS_AT_ONCE, new_characters):
        planned = [_plan(row, indexed(tuple(row.sources)), pipeline, literal) for row in chunk]
        claims = [statements for plan in planned for _, statements in plan]
        score_statements(scorer, [s for claim in claims for readings in claim for s in readings])
        for row, plan in zip(chunk, planned, strict=True):
            yield _result(row, plan, threshold)


_Plan = list[tuple[Claim, list[list[Statement]]]]  # Each claim with its statements' readings.


def _plan(row: AnswerRow, sources: Sources, pipeline: Pipeline, literal: bool) -> _Plan:
    plan: _Plan = []
    answer, question = map(replace_surrogates, (row.answer, row.question))
    claims = list(read_claims(answer, question, _LONGEST_SENTENCE))
    if literal and answer.strip() and not any(claim.statements for claim in claims):
        claims = [Claim(0, len(answer), ((" ".join(answer.split()),),))]
    for claim in claims:
        statements = []
        for readings in claim.statements if sources.non_empty else ():
            parts = [_fitting_parts(reading, pipeline) for reading in readings]
            if len(parts[0]) > 1:
                statements += [[Statement(part, sources)] for part in parts[0]]
            else:
                statements.append([Statement(first, sources) for first, *rest in parts if not rest])
        plan.append((claim, statements))
    return plan


def _fitting_parts(text: str, pipeline: Pipeline) -> list[str]:
    """Splits a statement until each part leaves the model half of its length for the passage."""
    if len(text) < 2 or pipeline.tokens_left_beside(text) >= min(pipeline.length_of(text), 128):
        return [text]
    gaps = (gap.end() for gap in re.finditer(r"[,;]? ", text))
    middle = min(gaps, key=lambda gap: abs(2 * gap - len(text)), default=len(text) // 2)
    return _fitting_parts(text[:middle].strip(), pipeline) + _fitting_parts(text[middle:], pipeline)


def _result(row: AnswerRow, plan: _Plan, threshold: float) -> CheckedAnswer:
    def label(score: float) -> str:
        return SUPPORTED if score >= threshold else UNSUPPORTED

    sentences, deciding = [], []
    for claim, statements in plan:
        best = [max(readings, key=lambda reading: reading.score) for readings in statements]
        deciding += best
        evidence, note, reason = [], claim.note, None
        if best:
            least = min(best, key=lambda statement: statement.score)
            score, reason = least.score, least.reason
            places = sorted({place for statement in best for place in statement.passage})
            evidence = best[0].sources.evidence(tuple(places))
        elif claim.statements:
            score, note = 0.0, _NO_SOURCES
        else:
            score = float(claim.is_checkable)
        text = row.answer[claim.start : claim.end]
        sentences.append(
            SentenceCheck(text, claim.start, claim.end, label(score), score, evidence, note, reason)
        )
    score, note = min((sentence.score for sentence in sentences), default=0.0), None
    if not sentences:
        note = "The answer is empty."
    elif not any(re.search(r"[^\W_]", source) for source in row.sources):
        note = _NO_SOURCES
    elif not deciding:
        note = "The answer claims nothing that can be checked."
    weakest = min(deciding, key=lambda statement: statement.score, default=None)
    return CheckedAnswer(row, AnswerCheck(label(score), score, sentences, note), weakest)
