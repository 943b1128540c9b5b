"""Writes the results of `check` as one HTML page, with each unsupported sentence marked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nli_jax.applications.grounding.results import AnswerCheck, SentenceCheck
from nli_jax.data.formats.answer_rows import AnswerRow
from nli_jax.runtime.pages import render_page


class PageEntry(NamedTuple):
    """What the page shows of one answer. The sources are left out, but for the evidence."""

    id: Any
    question: str
    parts: list[tuple[str, SentenceCheck | None]]
    result: AnswerCheck


def page_entry(row: AnswerRow, result: AnswerCheck) -> PageEntry:
    return PageEntry(row.id, row.question, list(_parts(row.answer, result)), result)


def _parts(answer: str, result: AnswerCheck) -> Iterator[tuple[str, SentenceCheck | None]]:
    """Yields the answer's sentences with their results, and the text between them with None."""
    end = 0
    for sentence in result.sentences:
        yield from ((answer[end : sentence.start], None), (sentence.text, sentence))
        end = sentence.end
    yield answer[end:], None


def check_page(entries: list[PageEntry], model: str, threshold: float) -> str:
    """Returns the page, which needs no network and no script."""
    values = {"entries": entries, "model": model, "threshold": threshold}
    return render_page("applications/grounding/page.html", title="Answers and sources", **values)
