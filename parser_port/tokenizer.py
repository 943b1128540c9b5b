"""spaCy's rule-based English tokenizer, which the original code used."""

import functools
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


@functools.cache
def _english() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON and the shell let through and UTF-8 cannot hold."""
    return _SURROGATE.sub("\ufffd", text)


def tokenize(text: str) -> list[str]:
    return [token.text for token in _english()(well_formed(text)) if not token.is_space]
