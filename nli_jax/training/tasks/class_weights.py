"""How much a pair of each class counts in the loss, from `train.class_weights`."""

import math
from collections.abc import Sequence

import numpy as np

from nli_jax.data.labels import standard_label, translations
from parser_port.errors import InputError


def class_weights(setting: str, labels: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """A weight for each of `labels`, of which training has `counts`. Unnamed classes have 1."""
    if setting.strip() == "balanced":
        return (counts.sum() / (len(labels) * np.maximum(counts, 1))).astype(np.float32)
    entries = [entry.rpartition("=") for entry in setting.split(",") if entry.strip()]
    names = [standard_label(name) or name.strip() for name, _, _ in entries]
    if not set(names) <= set(labels):  # They may be spelt as the data spells them.
        names = [translations(names)[name] for name in names]
    try:
        given = {name: float(entry[2]) for name, entry in zip(names, entries, strict=True)}
    except ValueError:
        given = {}
    sound = all(name in labels and 0 < weight < math.inf for name, weight in given.items())
    if not sound or len(given) < len(entries):
        raise InputError(
            f"train.class_weights is balanced, or gives classes weights above 0, as in "
            f"{labels[0]}=2; not {setting!r}. The classes are: {', '.join(labels)}."
        )
    return np.array([given.get(label, 1) for label in labels], np.float32)
