"""Normalises and checks labels. Labels are always matched by name, never by position."""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from parser_port.errors import InputError
from parser_port.tokenizer import replace_surrogates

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
# ANLI's and FEVER's labels. A lone `n` or `c` may mean anything, so all labels must fit one set.
_DIALECTS = (
    {"e": ENTAILMENT, "n": NEUTRAL, "c": CONTRADICTION},
    dict.fromkeys(("supports", "supported", "support"), ENTAILMENT)
    | dict.fromkeys(("notenoughinfo", "notenoughinformation", "nei"), NEUTRAL)
    | dict.fromkeys(("refutes", "refuted", "refute"), CONTRADICTION),
)
MAX_CLASSES = 500
_FEW_CLASSES = 20
LabelNames = tuple[str, ...]  # The entries of --labels: NAME for 0, 1, ..., or else FROM=TO.


def _letters(label: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).lower())


@functools.lru_cache(maxsize=256)
def _normalised(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    label = re.sub(r"^(-?\d+)\.0+$", r"\1", text)  # A column with gaps is saved as floats.
    return _BY_SPELLING.get(_letters(label), label)


def standard_label(text: str) -> str | None:
    """Returns an NLI label's standard spelling, None for "no label", or other labels unchanged."""
    return None if (label := _normalised(text)).lower() in _NO_LABEL else label


def translations(labels: Iterable[str]) -> dict[str, str]:
    """Maps labels to NLI names if all are ANLI's or all are FEVER's, or else to themselves."""
    letters = {label: _letters(label) for label in dict.fromkeys(labels)}
    for dialect in _DIALECTS:
        if all(key in dialect or label in NLI_LABELS for label, key in letters.items()):
            return {label: dialect.get(key, label) for label, key in letters.items()}
    return {label: label for label in letters}


def entailment_classes(classes: Iterable[str]) -> list[str]:
    """Returns a model's classes under NLI names, or raises InputError if none is entailment."""
    if ENTAILMENT not in (names := list(translations(classes).values())):
        raise InputError(
            f"This needs a model with the class {ENTAILMENT}, and this one has {', '.join(names)}. "
            "convert --labels can name a checkpoint's classes."
        )
    return names


def class_numbers(classes: Iterable[str], labels: list[str]) -> list[int]:
    """Returns the index of each label among a model's classes."""
    numbers = {name: number for number, name in enumerate(classes)}
    names = {} if numbers.keys() >= set(labels) else translations(labels)
    return [numbers[names.get(label, label)] for label in labels]


def require_classes(labels: list[str], source: object, *, to_learn: bool = False) -> None:
    """Raises InputError if the labels look like scores or free text rather than classes."""
    distinct = set(labels)
    scores = any(re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?", label) for label in distinct)
    sparse = to_learn and 2 * len(distinct) > len(labels)
    if len(distinct) > (_FEW_CLASSES if scores or sparse else MAX_CLASSES):
        raise InputError(
            f"{source} has {len(distinct):,} different labels in {len(labels):,} rows, such as "
            f"{min(distinct)[:40]!r}. The limit is {MAX_CLASSES} classes, or {_FEW_CLASSES} if "
            "they look like scores or free text. Name the column of classes with "
            "--columns=label=NAME (in training, data.columns)."
        )


def refuse_misspelt(labels: Collection[str], names: LabelNames) -> None:
    """Raises InputError if a training label looks like a typo that would become an extra class.

    That is an unknown label among NLI or FEVER labels, unless `names` lists it, or two labels that
    differ only in case. `neutral` alone does not make data NLI, since sentiment data has it too.
    """
    known = {label for label in labels if label in NLI_LABELS or _letters(label) in _DIALECTS[1]}
    is_nli = len(known) > 1 or bool(known & NLI_LABELS - {NEUTRAL})
    if is_nli and (unknown := set(labels) - known - set(_renamings(names).values())):
        label = min(unknown)
        raise InputError(
            f"The training data has the label {label!r} beside {', '.join(sorted(known))}. If it "
            f"is misspelt, rename it with data.labels={label}=NAME; if it is a class, say "
            f"data.labels={label}={label}; to leave its rows out, data.labels={label}=-."
        )
    refuse_case_twins(labels)


def refuse_case_twins(labels: Collection[str]) -> None:
    """Raises InputError if two labels differ only in case."""
    for one, other in itertools.pairwise(sorted(labels, key=str.lower)):
        if one.lower() == other.lower():
            raise InputError(
                f"The labels {one!r} and {other!r} differ only in case. Make them one class with "
                f"data.labels={one}=NAME, or give them other names in the file."
            )


def is_named(label: str, names: LabelNames) -> bool:
    """Returns whether --labels says what `label` means. A list for 0, 1, ... covers all labels."""
    return bool(names) and ("=" not in names[0] or label in _renamings(names))


def parse_label_names(text: str | None) -> LabelNames:
    """Splits and checks --labels, which is `NAME,NAME,...` for 0, 1, ... or `FROM=TO,...`."""
    names = tuple(text.split(",")) if text else ()
    pairs = sum("=" in name for name in names)
    if 0 < pairs < len(names) or (not pairs and None in map(standard_label, names)):
        raise InputError(
            "Labels are named with commas between, as entailment,neutral for 0 and 1, or as "
            f"yes=entailment,no=neutral; not as {text!r}."
        )
    if len(_renamings(names)) < len(names):
        raise InputError(f"One label is named twice in {text!r}.")
    return names


@functools.lru_cache(maxsize=8)
def _renamings(names: LabelNames) -> dict[str, str | None]:
    entries = [n.split("=", 1) if "=" in n else (str(i), n) for i, n in enumerate(names)]
    return {_normalised(source).lower(): standard_label(target) for source, target in entries}


def without_nan(value: Any) -> Any:
    """Returns None for NaN, which pandas and Parquet put in empty cells, and otherwise `value`."""
    return None if isinstance(value, float) and math.isnan(value) else value


def label_text(value: Any) -> str:
    """Returns a label cell as normalised text, or "" if the cell is empty."""
    if isinstance(value, list | dict):
        raise InputError(f"the label must be a name or a number, not a {type(value).__name__}.")
    return "" if without_nan(value) is None else _normalised(replace_surrogates(str(value)))


def read_label(value: Any, names: LabelNames = ()) -> str | None:
    """Returns the label in a cell, renamed as --labels says, or None if the cell has no label."""
    text, renamings = label_text(value), _renamings(tuple(names))
    is_index = bool(names) and "=" not in names[0] and text.isdecimal()
    if (key := (text.lstrip("0") or "0") if is_index else text.lower()) in renamings:
        return renamings[key]
    if is_index:
        raise InputError(
            f"the label is {text}, but only {len(names)} labels were named, from 0. "
            "To count otherwise, write them as 1=entailment,2=neutral."
        )
    return standard_label(text)
