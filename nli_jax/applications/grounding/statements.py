"""Scores statements against their sources: which passages the model reads, and how they count."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from nli_jax.applications.grounding.long_premises import reads_long_premises
from nli_jax.applications.grounding.passages import Passage, Sources
from nli_jax.data.labels import ENTAILMENT, entailment_classes
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.scorer import PairScorer

# These were chosen on WiCE dev and RAGTruth dev. The budgets are in tokens.
_FOCUSED_BUDGET = 100
_WIDE_BUDGET = 300
_ENTAILED = 0.5  # A statement that gets this probability is not read again with other passages.
_MISSING_WORDS_WEIGHT = 2
_WINDOWS = 3
_RIVAL_SOURCES = 2


@dataclasses.dataclass
class Statement:
    """A statement to check, with the best passage so far and the model's probabilities for it.

    `entailment` is the probability of that class. `read` has all passages that were tried.
    `reasons` says why parse trees overturned the model, by whether they found entailment.
    """

    text: str
    sources: Sources
    passage: Passage = ()
    probabilities: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    entailment: float = -1.0
    read: list[Passage] = dataclasses.field(default_factory=list)
    reasons: dict[bool, str] = dataclasses.field(default_factory=dict)

    @property
    def reason(self) -> str | None:
        """Returns why the trees changed this statement's outcome, or None if they did not."""
        return self.reasons.get(self.entailment >= _ENTAILED)

    @property
    def score(self) -> float:
        """Returns the probability of entailment, lowered if the sources lack the statement's words.

        The probability is raised to a power from 1 to 3. That hardly moves a paraphrase that the
        model is sure of, and ranks a statement lower the more of it is new.
        """
        missing = 1 - self.sources.coverage(self.text)
        return self.entailment ** (1 + _MISSING_WORDS_WEIGHT * missing)


def score_statements(scorer: PairScorer, statements: Sequence[Statement]) -> None:
    """Fills in each statement's best passage and probabilities. All statements share batches."""
    entailment = entailment_classes(scorer.labels).index(ENTAILMENT)
    plans = [(statement, _rounds(scorer, statement)) for statement in statements]
    while plans:
        pairs, unfinished = [], []
        for statement, rounds in plans:
            if (passages := next(rounds, None)) is None:
                continue
            unfinished.append((statement, rounds))
            for passage in passages:
                if passage not in statement.read:
                    statement.read.append(passage)
                    premise = Sentence(statement.sources.premise(passage))
                    pairs.append(Pair(premise, Sentence(statement.text), id=(statement, passage)))
        for pair, prediction in scorer.stream(pairs, scorer.pipeline.keeping_hypotheses()):
            statement, passage = pair.id
            probabilities = np.array(list(prediction.probabilities.values()))
            if prediction.reason:
                is_entailed = bool(probabilities[entailment] >= _ENTAILED)
                statement.reasons.setdefault(is_entailed, prediction.reason)
            if (probability := float(probabilities[entailment])) > statement.entailment:
                statement.entailment = min(probability, 1.0)
                # The evidence against a statement stays the first passage, which is the closest.
                if probability >= _ENTAILED or not statement.passage:
                    statement.passage, statement.probabilities = passage, probabilities
        plans = [plan for plan in unfinished if plan[0].entailment < _ENTAILED]


def _rounds(scorer: PairScorer, statement: Statement) -> Iterator[list[Passage]]:
    """Yields the passages to read for a statement, round by round, until one entails it."""
    sources, text = statement.sources, statement.text
    capacity = scorer.pipeline.tokens_left_beside(text)
    focused, wide = min(_FOCUSED_BUDGET, capacity), min(_WIDE_BUDGET, capacity)
    if sources.fits(focused) or (reads_long_premises(scorer) and sources.fits(wide)):
        yield [sources.passage(text, wide, fill=True)]
    elif reads_long_premises(scorer):
        yield [sources.passage(text, focused)]
        yield [sources.passage(text, wide, fill=True)]
    else:
        # Such a model can take facts from unrelated sentences for one, so it reads those alone
        # unless the statement needs several.
        windows, several = sources.windows(text, _WINDOWS), sources.passage(text, focused)
        best = max((sources.coverage(text, window) for window in windows), default=-1)
        yield [*windows, *([several] if sources.coverage(text, several) > best + 0.2 else [])]
    read = {source for source, _ in itertools.chain(*statement.read)}
    rivals = sources.rivals(text, read)[:_RIVAL_SOURCES]
    yield [sources.passage(text, focused, fill=True, source=source) for source in rivals]
