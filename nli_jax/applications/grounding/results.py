"""The results of checking answers and claims against their sources."""

import dataclasses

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
