"""Finds the columns or JSON keys that hold the premise, hypothesis, label and id, by name."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from parser_port.errors import InputError

ColumnChoices = tuple[tuple[str, str], ...]  # The entries of --columns, as ("premise", "left").
SENTENCES = ("premise", "hypothesis")
ROLES = (*SENTENCES, "label", "id")
EXPECTED = "premise and hypothesis (or sentence1 and sentence2, or sentence_A and sentence_B)"
HINT = "Name others with --columns=premise=NAME,hypothesis=NAME (in training, data.columns)."
PREDICTED = re.compile(r"(y|model)?pred(s|icted|ictions?)?(labels?|class)?|labelpred(icted)?|yhat")
# The premise and hypothesis columns of published data sets, then any unusual label column.
_KNOWN_SETS = (
    SENTENCES,
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text", "hypothesis"),
    ("context", "hypothesis"),
    ("question1", "question2", "isduplicate"),
    ("question", "sentence"),
    ("#1string", "#2string", "quality"),
    ("premise", "hypo"),
    ("premisetext", "hypothesistext"),
    ("premises", "hypotheses"),
    ("evidence", "claim"),
    ("context", "query"),
)
_GOLD = ("goldlabel", "gold", "truelabel")
_LABEL = ("label", "labels", "entailmentlabel", "entailmentjudgment")
ID_NAMES = ("id", "pairid", "uid", "idx", "index")


def plain(name: str) -> str:
    """Returns a column name in lower case, without spaces, hyphens, underscores or a BOM."""
    return re.sub(r"[\s_\ufeff\u200b-]", "", name.lower())


def parse_columns(text: str, roles: Collection[str] = ROLES) -> ColumnChoices:
    """Parses --columns, such as `premise=a,hypothesis=b,header=no`, into (key, value) tuples."""
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    chosen = {role.strip(): name for role, _, name in entries}
    unknown = chosen.keys() - {*roles, "header", "sheet"} or "" in chosen.values()
    if len(chosen) < len(entries) or unknown or chosen.get("header", "no") not in ("yes", "no"):
        raise InputError(
            f"Columns are named as {'=NAME,'.join(roles)}=NAME, perhaps with "
            f"header=yes, header=no or sheet=NAME; not as {text!r}."
        )
    return tuple(chosen.items())


def named(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Returns the `names` that match a `wanted` name, ignoring case, spaces and underscores."""
    keys = dict.fromkeys(map(plain, wanted))
    return [name for key in keys for name in names if plain(name) == key]


@functools.lru_cache(maxsize=64)
def find_columns(names: tuple[str, ...], chosen: ColumnChoices = ()) -> Mapping[str, str]:
    """Maps each role (premise, hypothesis, label, id) to its column among `names`.

    A role with no candidate is left out, as is a label with two. Two for a sentence are an error.
    """
    found = {}
    for role, name in (entry for entry in chosen if entry[0] in ROLES):
        by_position = names[int(name) - 1 : int(name)] if name.isdecimal() else ()
        found[role] = [name] if name in names else named(names, [name]) or [*by_position]
    free = [name for name in names if not any(name in taken for taken in found.values())]
    sets = [known for known in _KNOWN_SETS if all(named(names, [name]) for name in known[:2])]
    sets = [SENTENCES] if SENTENCES in sets else sets
    for place, role in enumerate(SENTENCES):
        if len(found.setdefault(role, named(free, [role, *(s[place] for s in sets)]))) > 1:
            raise InputError(f"The {role} may be {' or '.join(map(repr, found[role]))}. {HINT}")
    labels = named(free, _GOLD) or named(free, [*_LABEL, *(name for s in sets for name in s[2:])])
    found = {"label": labels, "id": named(free, ID_NAMES)[:1]} | found
    return {role: matches[0] for role, matches in found.items() if len(matches) == 1}


def premise_column(names: tuple[str, ...], chosen: ColumnChoices = ()) -> str | None:
    """Returns the premise's column if there are columns for both sentences, and else None."""
    found = find_columns(names, chosen)
    return found.get("premise") if "hypothesis" in found else None


def require_chosen(
    chosen: ColumnChoices, found: Collection[str], names: Iterable[str], where: object
) -> None:
    """Raises InputError if the user chose a column for a role that is missing from `found`."""
    if absent := [name for role, name in chosen if role in ROLES and role not in found]:
        raise InputError(f"{where} has no column {absent[0]!r}; it has: {', '.join(names)}.")


def choices_text(choices: str | Mapping[Any, str] | None) -> str:
    """Writes a dictionary from Python as the `KEY=VALUE,...` that --columns and --labels take."""
    if isinstance(choices, Mapping):
        return ",".join(f"{key}={value}" for key, value in choices.items())
    return choices or ""
