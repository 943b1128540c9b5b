"""Splits text with spaCy's rule-based English tokenizer, as the original code did."""

import functools
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNBROKEN = re.compile(r"\S{256}")  # spaCy's time grows with the square of such a run.
_MAX_VOCAB = 30_000  # spaCy keeps every word that it sees, so it is reloaded past this many.


@functools.cache
def _english() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


def replace_surrogates(text: str) -> str:
    """Replaces lone surrogates, which JSON and the shell allow but UTF-8 cannot encode."""
    return _SURROGATE.sub("\ufffd", text)


def tokenize(text: str, max_tokens: int | None = None) -> list[str]:
    """Splits a text into tokens.

    To save time, a long text may be truncated, but always to more than `max_tokens` tokens.
    """
    if len(_english().vocab) > _MAX_VOCAB:
        _english.cache_clear()
    text = _UNBROKEN.sub(r"\g<0> ", replace_surrogates(text))
    if max_tokens and len(parts := text.split(maxsplit=max_tokens + 2)) > max_tokens + 2:
        text = text.removesuffix(parts[-1])
    return [token.text for token in _english()(text) if not token.is_space]
