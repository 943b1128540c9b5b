"""Which column or JSON key holds what."""

import functools
import re

from parser_port.errors import InputError

Chosen = tuple[tuple[str, str], ...]  # Roles with the names that the user gave them.
SENTENCES = ("premise", "hypothesis")
EXPECTED = "premise and hypothesis (or sentence1 and sentence2, or sentence_A and sentence_B)"
HINT = "Name others with --columns=premise=NAME,hypothesis=NAME (in training, data.columns)."
_SENTENCE_NAMES = (
    SENTENCES,
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text", "hypothesis"),
    ("context", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("#1string", "#2string"),
)
_OTHER_NAMES = {
    "premise": ("premise",),  # Alone, where the other sentence is given as tokens.
    "hypothesis": ("hypothesis",),
    "label": (
        *("goldlabel", "label", "labels", "gold", "entailmentlabel", "entailmentjudgment"),
        *("isduplicate", "quality", "prediction"),
    ),
    "id": ("id", "pairid", "uid", "idx", "index"),
}


def _plain(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b-]", "", name.lower())


def parse_columns(text: str) -> Chosen:
    """Reads `premise=a,hypothesis=b`, where `label` and `id` may be named too."""
    chosen = [entry.partition("=")[::2] for entry in text.split(",") if entry.strip()]
    if any(role.strip() not in _OTHER_NAMES or not name for role, name in chosen):
        raise InputError(
            f"Columns are named as premise=NAME,hypothesis=NAME,label=NAME,id=NAME, not {text!r}."
        )
    return tuple((role.strip(), name) for role, name in chosen)


@functools.lru_cache(maxsize=64)
def find_columns(names: tuple[str, ...], chosen: Chosen = ()) -> dict[str, str]:
    """Maps roles (`premise`, `label`, ...) to the names that play them, in any case."""
    by_plain = {_plain(name): name for name in names}
    found = {}
    for pair in reversed(_SENTENCE_NAMES):
        if all(name in by_plain for name in pair):
            found = {role: by_plain[name] for role, name in zip(SENTENCES, pair, strict=True)}
    for role, candidates in _OTHER_NAMES.items():
        if name := next((by_plain[c] for c in candidates if c in by_plain), None):
            found.setdefault(role, name)
    for role, name in chosen:
        found.pop(role, None)
        if name in names or _plain(name) in by_plain:
            found[role] = name if name in names else by_plain[_plain(name)]
    return found


def has_sentences(names: tuple[str, ...], chosen: Chosen = ()) -> bool:
    return find_columns(names, chosen).keys() >= set(SENTENCES)
