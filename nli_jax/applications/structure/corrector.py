"""Overturns a checkpoint's answers where the trees know better, and leaves the rest untouched."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from nli_jax.applications.structure.candidates import (
    Parsed,
    candidates,
    parse_english,
    sentences_of,
)
from nli_jax.applications.structure.findings import Finding
from nli_jax.applications.structure.monotonicity import polarity_findings
from nli_jax.applications.structure.replacements import Probe
from nli_jax.applications.structure.same_words import same_word_findings
from nli_jax.applications.structure.tree_model import bundled_tree_model
from nli_jax.data.labels import ENTAILMENT, NEUTRAL, NON_ENTAILMENT, entailment_classes
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.scorer import PairScorer, Prediction, log_odds
from nli_jax.syntax.parsers import bundled_parser
from parser_port.errors import InputError

Predicted = Sequence[tuple[Pair, Prediction]]


def warm_up() -> None:
    """Loads the parser and the tree model, and compiles their programs."""
    bundled_tree_model().scorer.warm_up_programs()


class Corrector:
    """Corrects the predictions of one checkpoint. Raises InputError if its classes do not suit."""

    def __init__(self, checkpoint: PairScorer):
        self._checkpoint, classes = checkpoint, entailment_classes(checkpoint.labels)
        # "Not entailed" must have a class to go to that does not claim a contradiction.
        if not (others := [name for name in (NEUTRAL, NON_ENTAILMENT) if name in classes]):
            raise InputError(
                f"--structure needs a model with the class {NEUTRAL} or {NON_ENTAILMENT}, and this "
                f"one has {', '.join(classes)}. convert --labels can name a checkpoint's classes."
            )
        self._classes = {True: classes.index(ENTAILMENT), False: classes.index(others[0])}

    def __call__(self, predicted: Predicted) -> list[Prediction]:
        """Returns a prediction for each pair: the checkpoint's own, or a new one with a reason."""
        both = zip(predicted, self.findings(predicted), strict=True)
        return [self.overturned(old, finding) if finding else old for (_, old), finding in both]

    def findings(self, predicted: Predicted) -> list[Finding | None]:
        """Returns for each pair the finding that overturns its prediction, or None."""
        entailment = self._checkpoint.labels[self._classes[True]]
        is_entailed = [prediction.label == entailment for _, prediction in predicted]
        vetoes: dict[int, dict[str, Finding]] = {}
        proofs: dict[int, Finding] = {}
        for parsed, finding in self._sentence_findings(predicted, is_entailed):
            number, sentence = parsed.candidate.number, parsed.candidate.sentence
            if finding.entails:
                proofs.setdefault(number, finding)
            else:
                vetoes.setdefault(number, {})[sentence] = finding
        vetoes = {n: found for n, found in vetoes.items() if is_entailed[n] and n not in proofs}
        overturning = {n: finding for n, finding in proofs.items() if not is_entailed[n]}
        overturning |= self._unless_entailed_elsewhere(predicted, vetoes)
        return [overturning.get(number) for number in range(len(predicted))]

    def _sentence_findings(
        self, predicted: Predicted, is_entailed: list[bool]
    ) -> Iterator[tuple[Parsed, Finding]]:
        """Yields what each close sentence of a premise shows, first by polarity, else by roles."""
        found = [each for n, (pair, _) in enumerate(predicted) for each in candidates(n, pair)]
        parsed = parse_english(found, bundled_parser()) if found else []
        edited = [each for each in parsed if each.candidate.has_operator]
        by_polarity = polarity_findings([each.trees for each in edited], self._ask)
        decided = {each.candidate for each, f in zip(edited, by_polarity, strict=True) if f}
        alike = [e for e in parsed if e.candidate.has_same_words and e.candidate not in decided]
        numbers = [each.candidate.number for each in alike]
        logits = (np.array(list(predicted[n][1].logits.values())) for n in numbers)
        odds = [float(log_odds(row, self._classes[True])) for row in logits]
        by_roles = same_word_findings(alike, [is_entailed[n] for n in numbers], odds)
        both = zip([*edited, *alike], [*by_polarity, *by_roles], strict=True)
        return ((each, finding) for each, finding in both if finding)

    def _unless_entailed_elsewhere(
        self, predicted: Predicted, vetoes: dict[int, dict[str, Finding]]
    ) -> dict[int, Finding]:
        """Keeps each veto unless the premise's other sentences entail the hypothesis."""
        rests = {}
        for number, by_sentence in vetoes.items():
            pair, _ = predicted[number]
            if rest := [s for s in sentences_of(pair.premise.text) if s not in by_sentence]:
                rests[number] = " ".join(rest), pair.hypothesis.text
        odds = dict(zip(rests, self._ask(list(rests.values())), strict=True))
        return {n: next(iter(found.values())) for n, found in vetoes.items() if odds.get(n, 0) <= 0}

    def _ask(self, probes: Sequence[Probe]) -> np.ndarray:
        """Returns the checkpoint's own log-odds of entailment for each (premise, hypothesis)."""
        pairs = [Pair(Sentence(one), Sentence(two)) for one, two in dict.fromkeys(probes)]
        scored = self._checkpoint.stream_logits(pairs)
        odds = {(p.premise.text, p.hypothesis.text): logits for p, logits in scored}
        return np.array([log_odds(odds[texts], self._classes[True]) for texts in probes])

    def overturned(self, prediction: Prediction, finding: Finding) -> Prediction:
        """Moves the share `finding.confidence` of the probability to the finding's class.

        The other classes all shrink, so a contradiction never gains.
        """
        probabilities = np.array(list(prediction.probabilities.values())) * (1 - finding.confidence)
        probabilities[self._classes[finding.entails]] += finding.confidence
        logits = np.log(probabilities.clip(min=np.finfo(float).tiny))
        return dataclasses.replace(self._checkpoint.from_logits(logits), reason=finding.reason)
