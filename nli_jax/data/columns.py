"""Which column or JSON key holds what."""

import re
from collections.abc import Iterable

_SENTENCE_NAMES = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text", "hypothesis"),
)
_OTHER_NAMES = {
    "premise": ("premise",),  # Alone, where the other sentence is given as tokens.
    "hypothesis": ("hypothesis",),
    "label": ("goldlabel", "label", "labels", "entailmentlabel", "entailmentjudgment"),
    "id": ("id", "pairid", "uid", "idx", "index"),
}
EXPECTED = "premise and hypothesis (or sentence1 and sentence2, or sentence_A and sentence_B)"


def find_columns(names: Iterable[str]) -> dict[str, str]:
    """Maps roles (`premise`, `label`, ...) to the names that play them, in any case."""
    by_plain = {re.sub(r"[\s_-]", "", name.lower()): name for name in names}
    found = {}
    for premise, hypothesis in reversed(_SENTENCE_NAMES):
        if premise in by_plain and hypothesis in by_plain:
            found = {"premise": by_plain[premise], "hypothesis": by_plain[hypothesis]}
    for role, candidates in _OTHER_NAMES.items():
        if name := next((by_plain[c] for c in candidates if c in by_plain), None):
            found.setdefault(role, name)
    return found
