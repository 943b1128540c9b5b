"""Label spellings. Labels are always matched by name, never by position."""

import functools
import re
import unicodedata

ENTAILMENT = "entailment"
NEUTRAL = "neutral"
CONTRADICTION = "contradiction"
NON_ENTAILMENT = "non-entailment"

_SPELLINGS = {
    ENTAILMENT: ("entailment", "entails", "entailed", "entail"),
    NEUTRAL: ("neutral",),
    CONTRADICTION: ("contradiction", "contradicts", "contradictory", "contradict"),
    NON_ENTAILMENT: ("nonentailment", "notentailment", "noentailment", "notentailed"),
}
_BY_SPELLING = {spelling: label for label, known in _SPELLINGS.items() for spelling in known}
NLI_LABELS = frozenset(_SPELLINGS)
_NO_LABEL = ("", "-", "-1", "hidden")


@functools.lru_cache(maxsize=256)
def standard_label(text: str) -> str | None:
    """Our spelling of an NLI label, None for no label, and any other label as it is."""
    label = re.sub(r"^(-?\d+)\.0+$", r"\1", text.strip())  # A column with gaps is saved as floats.
    if label.lower() in _NO_LABEL:
        return None
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).lower())
    return _BY_SPELLING.get(letters, label)
