"""The results of checking answers and claims against their sources."""

import dataclasses
from typing import Any

from nli_jax.runtime.document import Table, to_html

SUPPORTED = "supported"
UNSUPPORTED = "unsupported"


@dataclasses.dataclass(frozen=True)
class Evidence:
    """A passage of a source: the source's number from 0, offsets in it, and the text there."""

    source: int
    start: int
    end: int
    text: str


@dataclasses.dataclass(frozen=True)
class SentenceCheck:
    """The verdict on one sentence of an answer, which is `answer[start:end]`.

    `score` is from 0 to 1, and `label` is "supported" if it reaches the threshold, or else
    "unsupported". `evidence` has the passages that the model read. `note` says why a sentence was
    not given to the model, such as that it claims nothing. `reason` says why `structure=True`
    changed the model's answer, if it did.
    """

    text: str
    start: int
    end: int
    label: str
    score: float
    evidence: list[Evidence]
    note: str | None = None
    reason: str | None = None


@dataclasses.dataclass(frozen=True)
class AnswerCheck:
    """The verdict on an answer, whose `score` is that of its least supported sentence.

    `note` says so if the answer or its sources are empty, or if the answer claims nothing.
    """

    label: str
    score: float
    sentences: list[SentenceCheck]
    note: str | None = None

    def cells(self) -> dict[str, Any]:
        """Returns the verdict as one row of a table, with a line for each unsupported sentence."""
        unsupported = "\n".join(each.text for each in self.sentences if each.label == UNSUPPORTED)
        reason = "\n".join(each.reason for each in self.sentences if each.reason) or None
        return vars(self) | {"unsupported": unsupported, "reason": reason}

    def _repr_html_(self) -> str:
        def row(sentence: SentenceCheck) -> list[str]:
            evidence = " … ".join(passage.text for passage in sentence.evidence)
            note = sentence.reason or sentence.note or ""
            return [sentence.text, sentence.label, f"{sentence.score:.3f}", evidence, note]

        columns = ["sentence", "label", "score", "evidence", "note"]
        summary = f"The answer is {self.label}, with the score {self.score:.3f}. {self.note or ''}"
        return to_html([summary, Table(columns, list(map(row, self.sentences)), ["score"])])


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a document says of one claim, in the model's own labels.

    `label` is entailment if `score` reaches the threshold, and None if the claim is empty.
    `passages` has all that the model read, and `evidence` is one stretch of the document: all of
    those passages if they lie close together, or else the one that matches the claim best.
    `reason` is as in `SentenceCheck`.
    """

    claim: str
    label: str | None
    probabilities: dict[str, float]
    evidence: str
    score: float
    passages: list[Evidence]
    note: str | None = None
    reason: str | None = None
