"""A run's scores on further sets, each kept with the model and the data that it came from."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from nli_jax.data.digests import file_digest, source_digest
from nli_jax.evaluation import caveats
from nli_jax.experiments.provenance import portable
from parser_port.folder import WEIGHTS
from parser_port.io.storage import read_json, write_json

_MODEL, _DATA = "model_digest", "data_digest"
_KEPT = (
    *("accuracy", "count", "interval", "hans", "hans_mean", "hans_subcases"),
    *(*caveats.KEYS, _DATA),
)


def evaluation_names(sources: Sequence[str]) -> dict[str, str]:
    """By source. An absolute path keeps as few of its last parts as tell it from the others."""
    names = {source: portable(source).removesuffix(":test") for source in sources}
    for kept in range(2, 1 + max((len(Path(source).parts) for source in sources), default=0)):
        shared = [s for s in sources if list(names.values()).count(names[s]) > 1]
        names |= {s: "/".join(Path(s).parts[-kept:]) for s in shared if portable(s) != s}
    return names


def evaluation_file(workdir: Path, name: str) -> Path:
    return workdir / "evaluations" / f"{quote(name, safe='')}.json"


def _model_digest(workdir: Path) -> str | None:
    return file_digest(workdir / "model" / WEIGHTS)


def is_scored(workdir: Path, name: str, source: str) -> bool:
    if not (path := evaluation_file(workdir, name)).exists():
        return False
    scores = read_json(path)
    return scores.get(_MODEL) == _model_digest(workdir) and is_of(scores, source)


def is_of(scores: Mapping[str, Any], source: str) -> bool:
    """A score stands where its data is not at hand, or where it does not say what that was."""
    return _DATA not in scores or source_digest(source) in (scores[_DATA], None)


def keep_evaluation(workdir: Path, name: str, source: str, scores: Mapping[str, Any]) -> None:
    origin = {_MODEL: _model_digest(workdir), _DATA: source_digest(source)}
    write_json(evaluation_file(workdir, name), {**scores, **{k: v for k, v in origin.items() if v}})


def current_evaluations(workdir: Path, vouched: Container[str] | None) -> dict[str, dict[str, Any]]:
    """Those of today's model. A file that names no model must be `vouched` for, if any can be."""
    found = {}
    for path in sorted(workdir.glob("evaluations/*.json")):
        name, scores = unquote(path.stem), read_json(path)
        if _MODEL in scores:
            current = scores[_MODEL] == _model_digest(workdir)
        else:
            current = vouched is None or name in vouched
        if current:
            found[name] = {key: value for key, value in scores.items() if key in _KEPT}
    return found
