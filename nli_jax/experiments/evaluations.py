"""Stores a run's scores on the `sweep --evaluate` sets, with hashes of the model and the data."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from nli_jax.data.digests import source_digest
from nli_jax.evaluation import caveats, packed
from nli_jax.runtime.file_digests import file_digest
from nli_jax.runtime.locations import portable
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.folder import WEIGHTS
from parser_port.io.storage import read_json, write_json

_MODEL, _DATA = "model_digest", "data_digest"
_RECORDED_KEYS = (
    *("accuracy", "count", "interval", "hans", "hans_mean", "hans_subcases"),
    *("macro_f1", "calibration_error", _DATA, *caveats.KEYS, *packed.EVALUATION_KEYS),
)


def evaluation_names(sources: Sequence[str]) -> dict[str, str]:
    """Maps each source to the name under which its scores are stored.

    An absolute path is shortened to the fewest last parts that tell it from the other sources.
    """
    names = {source: portable(source).removesuffix(":test") for source in sources}
    for kept in range(2, 1 + max((len(Path(source).parts) for source in sources), default=0)):
        shared = [s for s in sources if list(names.values()).count(names[s]) > 1]
        names |= {s: "/".join(Path(s).parts[-kept:]) for s in shared if portable(s) != s}
    return names


def _model_digest(workdir: WorkdirPaths) -> str | None:
    return file_digest(workdir.model / WEIGHTS)


def is_scored(workdir: WorkdirPaths, name: str, source: str) -> bool:
    """Returns whether the workdir has scores and predictions for the current model and data."""
    if not (path := workdir.evaluation(name)).exists():
        return False
    scores = read_json(path)
    current = scores.get(_MODEL) == _model_digest(workdir) and matches_source(scores, source)
    return current and ("predictions" in scores or "outcomes" in scores)


def matches_source(scores: Mapping[str, Any], source: str) -> bool:
    """Returns whether saved scores came from the current contents of `source`.

    Scores are trusted if they have no data hash, or if the data is not on this machine.
    """
    return _DATA not in scores or source_digest(source) in (scores[_DATA], None)


def save_evaluation(
    workdir: WorkdirPaths, name: str, source: str, scores: Mapping[str, Any]
) -> None:
    """Writes scores into the workdir, with hashes of the model and the data that gave them."""
    origin = {_MODEL: _model_digest(workdir), _DATA: source_digest(source)}
    write_json(workdir.evaluation(name), {**scores, **{k: v for k, v in origin.items() if v}})


def current_evaluations(
    workdir: WorkdirPaths, trusted: Container[str] | None
) -> dict[str, dict[str, Any]]:
    """Returns the saved scores that belong to the workdir's current model, by the set's name.

    The first release saved no model hash. Its scores count if `trusted` is None or has their set.
    """
    found = {}
    for name in workdir.evaluated_sets():
        scores = packed.migrate_evaluation(read_json(workdir.evaluation(name)))
        if _MODEL in scores:
            current = scores[_MODEL] == _model_digest(workdir)
        else:
            current = trusted is None or name in trusted
        if current:
            found[name] = {key: value for key, value in scores.items() if key in _RECORDED_KEYS}
    return found
