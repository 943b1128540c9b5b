"""Measures `check` on files of labelled answers: its accuracy, its cost and how its time grows."""

import argparse
import collections
import itertools
import json
import math
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nli_jax
from benchmarks.quality.counting_scorer import CountingScorer
from nli_jax.applications.grounding.answers import THRESHOLD, check_answers
from nli_jax.data.formats.answer_rows import AnswerRow, read_answers
from nli_jax.data.formats.pair_files import DEFAULT_READ_OPTIONS
from nli_jax.data.labels import ENTAILMENT, entailment_classes
from nli_jax.data.pairs import Pair, Sentence, words_of
from nli_jax.evaluation.detection import auc_difference_interval, detection_scores
from nli_jax.inference.scorer import PairScorer, log_softmax
from nli_jax.runtime.process_settings import prepare_process


def window_scores(scorer: PairScorer, rows: Sequence[AnswerRow]) -> Iterator[float]:
    """Scores answers by the rule of release a9703d9, which reads every two-sentence window.

    A sentence gets the entailment probability of the surest window that entails it, or else of the
    window with most of its rare words. An answer gets that of its weakest sentence.
    """
    import spacy

    english = spacy.blank("en")
    english.add_pipe("sentencizer")
    entailment = entailment_classes(scorer.labels).index(ENTAILMENT)

    def sentences(text: str) -> list[str]:
        found = (s.text.split() for part in text.split("\n\n") for s in english(part).sents)
        return [" ".join(words) for words in found if words]

    def stems(text: str) -> set[str]:
        return {word[:5] for word in words_of(text) if word not in english.Defaults.stop_words}

    def score(claim: str, windows: list[str]) -> float:
        pairs = [Pair(Sentence(window), Sentence(claim)) for window in windows]
        found = scorer.stream_logits(pairs, scorer.pipeline.keeping_hypotheses())
        table = np.exp([log_softmax(logits) for _, logits in found])
        if not (eligible := table.argmax(axis=1) == entailment).any():
            shared = [stems(claim) & stems(window) for window in windows]
            counts = collections.Counter(itertools.chain(*shared))
            rarity = [math.fsum(math.log1p(len(shared) / counts[s]) for s in x) for x in shared]
            eligible = np.array(rarity) == max(rarity)
        return float(table[(eligible * table.max(axis=1)).argmax(), entailment])

    for row in rows:
        document = sentences("\n\n".join(row.sources))
        windows = list(map(" ".join, itertools.pairwise(document))) or document
        yield min(score(claim, windows) for claim in sentences(row.answer))


def measure(scorer: CountingScorer, rows: list[AnswerRow], with_windows: bool) -> dict[str, Any]:
    """Returns the detection scores of `check`, and the tokens that it reads for each sentence."""
    gold, scorer.tokens = [bool(row.is_supported) for row in rows], 0
    results = [checked.result for checked in check_answers(scorer, rows)]
    scores, count = [r.score for r in results], sum(len(r.sentences) for r in results)
    found = detection_scores(scores, gold, THRESHOLD) | {"tokens": round(scorer.tokens / count)}
    if with_windows:
        scorer.tokens = 0
        baseline = list(window_scores(scorer, rows))
        tokens = {"tokens": round(scorer.tokens / count)}
        found["windows"] = detection_scores(baseline, gold, THRESHOLD) | tokens
        found["auc_gain_interval"] = auc_difference_interval(scores, baseline, gold)
    return found


def seconds_by_length(model: str, rows: list[AnswerRow]) -> dict[str, float]:
    """Times `check` on the same answers, with 1, 10 and 100 rows' sources as one document."""
    predictor, seconds = nli_jax.load(model), {}
    texts = ["\n\n".join(row.sources) for row in rows]
    for times in (1, 10, 100):
        longer = [
            row._replace(sources=["\n\n".join(texts[number : number + times])])
            for number, row in enumerate(rows[:10])
        ]
        for _ in range(2):  # The first pass compiles.
            began = time.perf_counter()
            collections.deque(check_answers(predictor, longer), maxlen=0)
        seconds[f"{times}x"] = round((time.perf_counter() - began) / len(longer), 2)
    return seconds


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, help="rows for check --input, with gold labels")
    add("--model", required=True)
    add("--sample", type=int, metavar="N", help="use N rows of each file, half of each label")
    add("--windows", action="store_true", help="also score the rule that reads every window")
    add("--cache", default=":memory:", metavar="FILE", help="keeps the logits between runs")
    add("--structure", action="store_true", help="let parse trees correct the model")
    add("--time", action="store_true", help="only time longer and longer sources")
    arguments = parser.parse_args(words)
    prepare_process()
    options = arguments.model, arguments.cache, arguments.structure
    scorer = None if arguments.time else CountingScorer(*options)
    for path in arguments.files:
        rows = list(read_answers(path, DEFAULT_READ_OPTIONS, with_gold=True))
        if arguments.sample:
            random.Random(0).shuffle(rows)
            by_label = (
                [row for row in rows if row.is_supported is label] for label in (True, False)
            )
            rows = [row for some in by_label for row in some[: arguments.sample // 2]]
        found: dict[str, Any] = (
            measure(scorer, rows, arguments.windows)
            if scorer
            else seconds_by_length(arguments.model, rows)
        )
        print(json.dumps({"file": path.name} | found), flush=True)


if __name__ == "__main__":
    main()
