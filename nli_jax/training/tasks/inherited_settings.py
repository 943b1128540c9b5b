"""Which settings a fine-tuned model takes from its config, and which from its source."""

import logging
from pathlib import Path
from typing import Any

from nli_jax.config import flatten
from nli_jax.inference.pipeline import Pipeline
from nli_jax.runtime.workdir_paths import WorkdirPaths
from nli_jax.syntax.source import open_parser
from nli_jax.training.settings import ModelSettings
from parser_port.errors import InputError
from parser_port.io.storage import read_json

logger = logging.getLogger(__name__)
_NOT_IN_WEIGHTS = ("dropout", "train_vectors", "attention_kernel")
_SIZES = ("size", "sizes", "layers")


def _conflict(field: str, wanted: Any, found: Any) -> InputError:
    return InputError(
        f"{field} is {wanted!r}, but the model in train.init_from has {found}, which its weights "
        "depend on. Use the settings that it was trained with."
    )


def refuse_unread(settings: ModelSettings, folder: Path, source: Pipeline) -> None:
    """Refuses `vectors` or `encoder`, unless they name what the source in `folder` started from."""
    workdir = WorkdirPaths(folder.resolve().parent)
    is_run = workdir.model == folder.resolve() and workdir.config.is_file()
    of_source = read_json(workdir.config) if is_run else {}
    if (vectors := getattr(source.reader, "vectors", None)) and not vectors.words:
        of_source["vectors"] = "random"
    for field in settings.typed.keys() & {"vectors", "encoder"}:
        if settings.typed[field] not in (of_source.get(field), settings.init_from, ""):
            raise InputError(
                f"{field} is {settings.typed[field]!r}, but the model in train.init_from brings "
                "its own. Remove one of the two settings."
            )


def word_architecture(settings: ModelSettings, source: Pipeline) -> dict[str, Any]:
    """The source's architecture, with the config's dropout and like fields.

    A size that the user set otherwise is refused. So is that of a variant's config, unless the
    source is a converted model, which no config of ours describes.
    """
    architecture, inherited = dict(source.spec.architecture), []
    converted = getattr(source.reader, "vectors", None) is None
    for name, wanted in flatten(settings.fields).items():
        found, field = flatten(architecture).get(name, wanted), f"model.{name}"
        if "." not in name and name.endswith(_NOT_IN_WEIGHTS):
            architecture[name] = wanted
        elif found != wanted:
            if not name.endswith(_SIZES) or field in (
                settings.typed if converted else settings.asked
            ):
                raise _conflict(field, wanted, repr(found))
            inherited.append(f"{field} is {found}, not {wanted}")
    if inherited:
        logger.info("Sizes come from train.init_from: %s.", "; ".join(inherited))
    return architecture


def require_same_syntax(settings: ModelSettings, source: Pipeline, seed: int) -> None:
    """Refuses a config that asks for another parser or scale than its fused source has."""
    syntax = settings.syntax
    for name in ("scale", "learn_scale"):
        found = getattr(source.spec.fusion, name)
        if f"syntax.{name}" in settings.asked and getattr(syntax, name) != found:
            raise _conflict(f"syntax.{name}", getattr(syntax, name), repr(found))
    if source.parser and "syntax.parser" in settings.asked:
        asked = open_parser(syntax.parser, seed)
        if asked.fingerprint != source.parser.fingerprint:
            raise _conflict("syntax.parser", syntax.parser, "another parser")
    logger.info("The parser and its scale come from train.init_from.")
