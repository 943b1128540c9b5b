"""Which settings a fine-tuned model takes from its config, and which from its source."""

import functools
import logging
from typing import Any

from ml_collections import ConfigDict

from nli_jax.config import flatten, get_config
from nli_jax.inference.pipeline import Pipeline
from nli_jax.syntax.source import open_parser
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
_NOT_IN_WEIGHTS = ("dropout", "train_vectors", "attention_kernel")
_SIZES = ("size", "sizes", "layers")
_PLAIN_CONFIGS = {"one_sentence": "hypothesis_only"}


@functools.cache
def _defaults(model: str) -> dict[str, Any]:
    return flatten(get_config(_PLAIN_CONFIGS.get(model, model)).to_dict())


def _was_changed(config: ConfigDict, field: str) -> bool:
    """Whether a field differs from that of the model's plain config, and so was asked for."""
    return flatten(config.to_dict()).get(field) != _defaults(config.model.name).get(field)


def _conflict(field: str, wanted: Any, found: Any) -> InputError:
    return InputError(
        f"{field} is {wanted!r}, but the model in train.init_from has {found}, which its weights "
        "depend on. Use the settings that it was trained with."
    )


def announce_unread(config: ConfigDict) -> None:
    for field in ("vectors", "encoder"):
        if _was_changed(config, field):
            logger.warning("%s is not read: train.init_from brings its own.", field)


def word_architecture(config: ConfigDict, source: Pipeline) -> dict[str, Any]:
    """A converted model has no config of ours, and no vectors, so its sizes are never refused."""
    architecture, inherited = dict(source.spec.architecture), []
    converted = getattr(source.reader, "vectors", None) is None
    for name, wanted in flatten(config.model.to_dict()).items():
        found, field = flatten(architecture).get(name, wanted), f"model.{name}"
        if name.endswith(_NOT_IN_WEIGHTS):
            architecture[name] = wanted
        elif found != wanted:
            if not name.endswith(_SIZES) or (_was_changed(config, field) and not converted):
                raise _conflict(field, wanted, repr(found))
            inherited.append(f"{field} is {found}, not {wanted}")
    if inherited:
        logger.warning("Sizes come from train.init_from: %s.", "; ".join(inherited))
    return architecture


def require_same_syntax(config: ConfigDict, source: Pipeline) -> None:
    """A model with fusion keeps its parser and scale, so the config may not ask for others."""
    syntax = config.syntax
    for name in ("scale", "learn_scale"):
        found = getattr(source.spec.fusion, name)
        if _was_changed(config, f"syntax.{name}") and syntax[name] != found:
            raise _conflict(f"syntax.{name}", syntax[name], repr(found))
    if source.parser and _was_changed(config, "syntax.parser"):
        asked = open_parser(syntax.parser, config.seed)
        if asked.fingerprint != source.parser.fingerprint:
            raise _conflict("syntax.parser", syntax.parser, "another parser")
    logger.info("The parser and its scale come from train.init_from.")
