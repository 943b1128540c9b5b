"""Groups labelled pairs into slices: by a column of their file, by length, or by word overlap."""

import bisect
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nli_jax.data.formats.columns import plain
from nli_jax.data.labels import without_nan
from nli_jax.data.pairs import Pair, words_of
from parser_port.errors import InputError
from parser_port.tokenizer import replace_surrogates

logger = logging.getLogger(__name__)

MAX_SLICES = 500
EMPTY = "(empty)"
Slices = dict[str, list[int]]  # The positions of each slice's pairs.


def _length(pair: Pair) -> float:
    return sum(len(words_of(sentence.text)) for sentence in pair.sentences)


def _overlap(pair: Pair) -> float:
    """Returns the share of the hypothesis's words that also occur in the premise."""
    known, words = set(words_of(pair.premise.text)), words_of(pair.hypothesis.text)
    return sum(word in known for word in words) / max(len(words), 1)


class _Measure(NamedTuple):
    """Holds a function that measures a pair, and the bands into which its values fall."""

    of: Callable[[Pair], float]
    bands: dict[str, float]  # The lower bound of each band, by the band's name.

    def band(self, pair: Pair) -> str:
        return list(self.bands)[bisect.bisect(list(self.bands.values()), self.of(pair)) - 1]


_MEASURES = {
    "length": _Measure(
        _length,
        {"0-14 words": 0, "15-24 words": 15, "25-34 words": 25, "35-49 words": 35, "50+ words": 50},
    ),
    "overlap": _Measure(
        _overlap, {"0-24%": 0, "25-49%": 0.25, "50-74%": 0.5, "75-99%": 0.75, "100%": 1}
    ),
}
_ROLES: dict[str, Callable[[Pair], Any]] = {
    "label": lambda pair: pair.label,
    "premise": lambda pair: pair.premise.text,
    "hypothesis": lambda pair: pair.hypothesis.text,
}


def _value_name(value: Any) -> str:
    """Returns the slice name for a cell, treating 3 and 3.0, or true and True, as one value."""
    if isinstance(value, list | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = "" if without_nan(value) is None else replace_surrogates(str(value))
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(unicodedata.normalize("NFC", text).split()))
    return text.lower() if text.lower() in ("true", "false") else text or EMPTY


def _natural_order(name: str) -> tuple:
    parts = re.split(r"([0-9]{1,18})", name)
    return name == EMPTY, [int(part) if n % 2 else part for n, part in enumerate(parts)]


def _value_getter(pairs: Sequence[Pair], by: str, source: str) -> Callable[[Pair], Any]:
    """Returns the function that gives a pair's value for the column or measure named `by`."""
    names = list(dict.fromkeys(name for pair in pairs for name in pair.columns or ()))
    found = [name for name in names if name.strip() == by.strip()]
    found = found or [name for name in names if plain(name) == plain(by)]
    if plain(by) in _ROLES:
        return _ROLES[plain(by)]
    if len(found) > 1:
        raise InputError(f"{source} has more than one column named {by!r}.")
    if found:
        if plain(by) in _MEASURES:
            logger.warning("--by=%s goes by the column of that name in %s.", by, source)
        return lambda pair: (pair.columns or {}).get(found[0])
    if plain(by) in _MEASURES:
        return _MEASURES[plain(by)].band
    choices = dict.fromkeys([*filter(None, map(str.strip, names)), *_ROLES, *_MEASURES])
    raise InputError(f"{source} has no column {by!r}. --by takes one of: {', '.join(choices)}.")


def slices_of(pairs: Sequence[Pair], by: str, source: str) -> Slices:
    """Returns the positions of the pairs that have each value of `by`, in natural sort order."""
    value_of, slices = _value_getter(pairs, by, source), Slices()
    for position, pair in enumerate(pairs):
        slices.setdefault(_value_name(value_of(pair)), []).append(position)
    if len(slices) > MAX_SLICES:
        raise InputError(
            f"{by} has {len(slices):,} values in {source}; --by takes {MAX_SLICES} at most."
        )
    return {name: slices[name] for name in sorted(slices, key=_natural_order)}
