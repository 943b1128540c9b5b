"""Classifies a text zero-shot, by asking if it entails a hypothesis that names each label."""

from __future__ import annotations

import csv
import dataclasses
import logging
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nli_jax.data.formats.text_rows import TextRow
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, entailment_classes
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.scorer import PairScorer, log_softmax
from parser_port.errors import InputError
from parser_port.tokenizer import replace_surrogates

logger = logging.getLogger(__name__)

TEMPLATE = "This example is {}."


@dataclasses.dataclass(frozen=True)
class Classification:
    """Holds the result of zero-shot classification for one text.

    Attributes:
        label: The label with the highest score, or None for an empty cell of a table.
        scores: Every label's score from 0 to 1, highest first. The scores sum to 1, unless labels
            are judged independently, as they are under `multi_label` or if there is only one.
    """

    label: str | None
    scores: dict[str, float]


def _parse_labels(text: str) -> list[str]:
    """Splits comma-separated labels as a CSV row. Raises InputError for any other list format."""
    try:
        (row,) = csv.reader([text.strip()], skipinitialspace=True, strict=True)
    except (csv.Error, ValueError):
        row = ['"']  # An unclosed quote, which is refused below.
    labels = [label.strip() for label in row]
    unclosed = any(re.search(r'^"|[(\[{][^)\]}]*$', label) for label in labels)
    # Brackets or single quotes suggest a Python or JSON list, which the commas would break up.
    is_split = unclosed or bool(re.search(r"(^|,)\s*'.*'\s*(,|$)", text))
    is_file = any(re.search(r"\.(txt|[ct]sv|jsonl?|ya?ml|xlsx)$", label) for label in labels)
    if is_split or is_file or (len(labels) == 1 and re.search(r"[;|\t\n]", text)):
        raise InputError(
            f"Give the labels themselves, with commas between, and not as {text!r}. One that has a "
            """comma goes in double quotes, as in --labels='"food, drink",sports'. For a file """
            'with one label a line, use --labels="$(paste -sd, FILE)".'
        )
    return labels


def make_hypotheses(labels: Sequence[str] | str, template: str) -> dict[str, Sentence]:
    """Fills `template` with each label. A single string is read as comma-separated labels."""
    labels = _parse_labels(labels) if isinstance(labels, str) else list(labels)
    if not labels or not all(isinstance(label, str) and label.strip() for label in labels):
        raise InputError(f"Give one label or more, each of them some text, not {labels!r}.")
    if len(set(labels)) < len(labels):
        raise InputError(f"The label {max(labels, key=labels.count)!r} is given twice.")
    try:
        fields = [part[1:] for part in string.Formatter().parse(template) if part[1] is not None]
        if not fields or not set(fields) <= {("", "", None), ("0", "", None)}:
            raise ValueError
        return {label: Sentence(replace_surrogates(template.format(label))) for label in labels}
    except (ValueError, IndexError):
        raise InputError(
            f"A template needs one {{}} for the label, as in {TEMPLATE!r}; not {template!r}."
        ) from None


def hypotheses_for(
    scorer: PairScorer, labels: Sequence[str] | str | None, template: str | None
) -> dict[str, Sentence]:
    """Fills a template with labels. Either defaults to what the model was trained with."""
    spec = scorer.pipeline.spec
    if labels is None and not spec.classes:
        raise InputError("Give the labels, as in --labels=a,b,c: this model remembers none.")
    template = spec.template or TEMPLATE if template is None else template
    return make_hypotheses(spec.classes if labels is None else labels, template)


def opposite_class(classes: list[str]) -> int:
    """Returns the index of the class that entailment competes with when a label is judged alone."""
    if len(classes) == 2:
        return 1 - classes.index(ENTAILMENT)
    if CONTRADICTION not in classes:
        raise InputError(f"To judge labels one by one, the model needs a class {CONTRADICTION}.")
    if classes[-1 if classes[0] == ENTAILMENT else 0] != CONTRADICTION:
        logger.warning(
            "Entailment is weighed against contradiction. Transformers' pipeline goes by position, "
            "so it would use another class of this model and give different scores."
        )
    return classes.index(CONTRADICTION)


def classify(
    scorer: PairScorer,
    texts: Iterable[tuple[Any, str]],
    hypotheses: dict[str, Sentence],
    multi_label: bool,
) -> Iterator[tuple[Any, Classification]]:
    """Yields (id, classification) for each (id, text), batching across texts and labels."""
    classes = entailment_classes(scorer.labels)
    opposite = opposite_class(classes) if multi_label or len(hypotheses) == 1 else None
    pairs = (
        Pair(Sentence(replace_surrogates(text)), hypothesis, id=text_id)
        for text_id, text in texts
        for hypothesis in hypotheses.values()
    )
    scored = scorer.stream_logits(pairs, scorer.pipeline.keeping_hypotheses())
    # Each text's pairs are consecutive, so they are read in groups of one pair for each label.
    for group in zip(*[scored] * len(hypotheses), strict=True):
        logits = np.array([row for _, row in group], np.float64)
        entailed = logits[:, classes.index(ENTAILMENT)]
        if opposite is None:
            scores = np.exp(log_softmax(entailed))
        else:
            scores = np.exp(entailed - np.logaddexp(entailed, logits[:, opposite]))
        ranked = sorted(zip(hypotheses, scores.tolist(), strict=True), key=lambda item: -item[1])
        yield group[0][0].id, Classification(ranked[0][0], dict(ranked))


def classify_rows(
    scorer: PairScorer, rows: Iterable[TextRow], hypotheses: dict[str, Sentence], multi_label: bool
) -> Iterator[tuple[TextRow, Classification]]:
    """Classifies a table's rows. One without a text gets no label, so the results line up."""
    for row, found in classify(scorer, ((row, row.text) for row in rows), hypotheses, multi_label):
        yield row, found if row.text else Classification(None, {})
