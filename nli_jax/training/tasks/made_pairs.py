"""The parser-made pairs that `data.made_pairs` adds to a run's training split."""

import itertools
import logging
from collections.abc import Sequence

from nli_jax.data.labels import ENTAILMENT, NLI_LABELS
from nli_jax.data.pairs import Pair, digest
from nli_jax.runtime import hosts
from nli_jax.syntax.made.making import make_pairs, pairs_asked
from nli_jax.syntax.source import open_parser
from nli_jax.training.settings import Settings
from parser_port.errors import InputError

logger = logging.getLogger(__name__)


def added_pairs(
    settings: Settings, train: Sequence[Pair], labels: list[str], parse: bool
) -> list[Pair]:
    """Without `parse`, real pairs stand in for them, so that a run can be planned at once."""
    if not (share := settings.data.made_pairs):
        return []
    if ENTAILMENT not in labels or not NLI_LABELS.issuperset(labels):
        raise InputError(
            "data.made_pairs adds pairs that are entailed or not, and the data's classes are "
            f"{', '.join(labels)}. data.labels can give them NLI's names."
        )
    if not parse:
        return list(itertools.islice(itertools.cycle(train), pairs_asked(share, len(train))))
    # The untrained parser is a control for the model's input, so it must not change the data.
    source = settings.model.syntax.parser
    parser = open_parser("bundled" if source == "untrained" else source)
    # No run's seed changes them, so that seeds can share a step and the syntax cache.
    made = [own.pair for own in make_pairs(train, parser, share, seed=0)]
    hosts.require_same("made pairs", digest(made))
    logger.info("Made %d pairs from the trees of %d.", len(made), len(train))
    return made
