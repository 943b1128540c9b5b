"""Which column or JSON key holds what."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping

from parser_port.errors import InputError

Chosen = tuple[tuple[str, str], ...]  # Roles with the names or positions that the user gave them.
SENTENCES = ("premise", "hypothesis")
EXPECTED = "premise and hypothesis (or sentence1 and sentence2, or sentence_A and sentence_B)"
HINT = "Name others with --columns=premise=NAME,hypothesis=NAME (in training, data.columns)."
PREDICTED = re.compile(r"(y|model)?pred(s|icted|ictions?)?(labels?|class)?|labelpred(icted)?")
_SENTENCE_NAMES = (
    SENTENCES,
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text", "hypothesis"),
    ("context", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("#1string", "#2string"),
    ("premise", "hypo"),
    ("premisetext", "hypothesistext"),
    ("premises", "hypotheses"),
    ("evidence", "claim"),
    ("context", "query"),
)
_OTHER_NAMES = {
    "premise": ("premise",),  # Alone, where the other sentence is given as tokens.
    "hypothesis": ("hypothesis",),
    "label": (
        *("goldlabel", "label", "labels", "gold", "entailmentlabel", "entailmentjudgment"),
        *("isduplicate", "quality", "truelabel", "prediction"),
    ),
    "id": ("id", "pairid", "uid", "idx", "index"),
}


def plain(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b-]", "", name.lower())


def parse_columns(text: str) -> Chosen:
    """Reads `premise=a,hypothesis=b`, where `label` and `id` may be named too."""
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    chosen = {role.strip(): name for role, _, name in entries}
    if len(chosen) < len(entries) or chosen.keys() - _OTHER_NAMES or "" in chosen.values():
        raise InputError(
            f"Columns are named as premise=NAME,hypothesis=NAME,label=NAME,id=NAME, not {text!r}."
        )
    return tuple(chosen.items())


def _named(names: tuple[str, ...], wanted: Iterable[str]) -> list[str]:
    return [name for own in wanted for name in names if plain(name) == own]


@functools.lru_cache(maxsize=64)
def candidates(names: tuple[str, ...], chosen: Chosen = ()) -> dict[str, list[str]]:
    """For each role (`premise`, `label`, ...), the names that could play it, the best first."""
    given = {}
    for role, name in chosen:
        by_position = names[int(name) - 1 : int(name)] if name.isdecimal() else ()
        given[role] = [name] if name in names else _named(names, [plain(name)]) or [*by_position]
    taken = {name for own in given.values() for name in own}
    pairs = [pair for pair in _SENTENCE_NAMES if all(_named(names, [own]) for own in pair)]
    found = {}
    for role, usual in _OTHER_NAMES.items():
        paired = [pair[SENTENCES.index(role)] for pair in pairs] if role in SENTENCES else []
        own = _named(names, dict.fromkeys([*paired, *usual]))
        found[role] = given.get(role, [name for name in own if name not in taken])
    return {role: own for role, own in found.items() if own}


@functools.lru_cache(maxsize=64)
def find_columns(names: tuple[str, ...], chosen: Chosen = ()) -> Mapping[str, str]:
    return {role: own[0] for role, own in candidates(names, chosen).items()}


def has_sentences(names: tuple[str, ...], chosen: Chosen = ()) -> bool:
    return candidates(names, chosen).keys() >= set(SENTENCES)


def doubts(names: tuple[str, ...], chosen: Chosen = ()) -> list[str]:
    """What was taken for each role that another column might play."""
    found = []
    for role, (best, *others) in candidates(names, chosen).items():
        numbered = (
            best.isdecimal() and (role, best) in chosen and names.index(best) + 1 != int(best)
        )
        if numbered:
            found.append(f"the {role} is the column that is named {best!r}, not column {best}")
        elif others:
            found.append(f"the {role} is {best!r}, not {' or '.join(map(repr, others))}")
        elif PREDICTED.fullmatch(plain(best)) and role not in dict(chosen):
            found.append(f"the gold {role} is {best!r}")
    return found


def require_chosen(
    chosen: Chosen, found: Collection[str], names: Iterable[str], where: object
) -> None:
    if absent := [name for role, name in chosen if role not in found]:
        raise InputError(f"{where} has no column {absent[0]!r}; it has: {', '.join(names)}.")
