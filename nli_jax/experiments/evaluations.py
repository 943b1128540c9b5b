"""A run's scores on further sets, each kept with the model and the data that it came from."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from nli_jax.data.digests import source_digest
from nli_jax.evaluation import caveats
from nli_jax.runtime.file_digests import file_digest
from nli_jax.runtime.locations import portable
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.folder import WEIGHTS
from parser_port.io.storage import read_json, write_json

_MODEL, _DATA = "model_digest", "data_digest"
_KEPT = (
    *("accuracy", "count", "interval", "hans", "hans_mean", "hans_subcases"),
    *("macro_f1", "calibration_error", "outcomes"),
    *(*caveats.KEYS, _DATA),
)


def evaluation_names(sources: Sequence[str]) -> dict[str, str]:
    """The name under which each source's scores are kept.

    By source. An absolute path keeps as few of its last parts as tell it from the others.
    """
    names = {source: portable(source).removesuffix(":test") for source in sources}
    for kept in range(2, 1 + max((len(Path(source).parts) for source in sources), default=0)):
        shared = [s for s in sources if list(names.values()).count(names[s]) > 1]
        names |= {s: "/".join(Path(s).parts[-kept:]) for s in shared if portable(s) != s}
    return names


def _model_digest(workdir: WorkdirPaths) -> str | None:
    return file_digest(workdir.model / WEIGHTS)


def is_scored(workdir: WorkdirPaths, name: str, source: str) -> bool:
    if not (path := workdir.evaluation(name)).exists():
        return False
    scores = read_json(path)
    current = scores.get(_MODEL) == _model_digest(workdir) and is_of(scores, source)
    return current and "outcomes" in scores


def is_of(scores: Mapping[str, Any], source: str) -> bool:
    """Whether saved scores came from this source as it is now.

    A score stands where its data is not at hand, or where it does not say what that was.
    """
    return _DATA not in scores or source_digest(source) in (scores[_DATA], None)


def keep_evaluation(
    workdir: WorkdirPaths, name: str, source: str, scores: Mapping[str, Any]
) -> None:
    origin = {_MODEL: _model_digest(workdir), _DATA: source_digest(source)}
    write_json(workdir.evaluation(name), {**scores, **{k: v for k, v in origin.items() if v}})


def current_evaluations(
    workdir: WorkdirPaths, vouched: Container[str] | None
) -> dict[str, dict[str, Any]]:
    """The saved scores that belong to the workdir's present model, by set.

    The first release's files name no model. They count if their set is `vouched` for, or if that
    is None.
    """
    found = {}
    for name in workdir.evaluated_sets():
        scores = read_json(workdir.evaluation(name))
        if _MODEL in scores:
            current = scores[_MODEL] == _model_digest(workdir)
        else:
            current = vouched is None or name in vouched
        if current:
            found[name] = {key: value for key, value in scores.items() if key in _KEPT}
    return found
