"""Which weights `train.freeze` keeps as they are."""

from fnmatch import fnmatchcase

from flax import nnx

from parser_port.errors import InputError
from parser_port.io.weights import summarise, variables


def frozen_names(model: nnx.Module, patterns: str) -> frozenset[str]:
    """The names of the weights that a list of patterns matches.

    Each pattern names a weight, or a module and so all of its weights. It may have wildcards.
    """
    named, frozen = variables(model), set[str]()
    for pattern in filter(None, map(str.strip, patterns.split(","))):
        found = [name for name in named if fnmatchcase(f"{name}.", f"{pattern}.*")]
        if not found:
            head = pattern.partition(".")[0]
            inside = {".".join(n.split(".")[:2]) for n in named if n.startswith(f"{head}.")}
            choices = inside or {name.partition(".")[0] for name in named}
            raise InputError(
                f"train.freeze has {pattern!r}, which is no weight or part of this model. "
                f"It has: {summarise(choices)}."
            )
        frozen.update(found)
    if frozen and frozen >= {name for name, own in named.items() if isinstance(own, nnx.Param)}:
        raise InputError(f"train.freeze={patterns} leaves no weight to train.")
    return frozenset(frozen)
