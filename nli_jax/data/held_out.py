"""Holds out a dev split from the training data when the user gives none."""

import collections
import logging
import random
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np

from nli_jax.data.sets.named import dev_split
from parser_port.errors import InputError

logger = logging.getLogger(__name__)
T = TypeVar("T")
# Returns an example's sentences (first the one that dev should least share) and its class.
Describe = Callable[[T], tuple[Sequence[Hashable], Hashable]]


def with_dev(
    splits: dict[str, list[T]], describe: Describe[T], by_row: bool = False
) -> dict[str, list[T]]:
    """Moves about a tenth of train to dev, unless a dev split exists. The seed has no effect.

    Dev shares no sentence with train if the data allows that. Otherwise it shares no hypothesis, or
    failing that no premise, or failing that no whole pair. `by_row` ignores the sentences.
    """
    if dev_split(splits) in splits:
        return splits
    train = splits["train"]
    if len(train) < 2:
        raise InputError("data.train is too small to hold out a dev split; give data.dev.")
    wanted = max(1, len(train) // 10)
    held = None if by_row else _rows_with_unseen_sentences(list(map(describe, train)), wanted)
    held = held or set(random.Random(0).sample(range(len(train)), wanted))
    logger.warning("There is no data.dev, so %d training examples are held out.", len(held))
    kept = [example for number, example in enumerate(train) if number not in held]
    return splits | {"train": kept, "dev": [train[number] for number in sorted(held)]}


def _rows_with_unseen_sentences(
    examples: list[tuple[Sequence[Hashable], Hashable]], wanted: int
) -> set[int] | None:
    sentences, labels = zip(*examples, strict=True)
    # Keep apart all sentences, or else only the first, only the last, or whole examples.
    for keys_of in (list, lambda s: s[:1], lambda s: s[-1:], lambda s: [tuple(s)]):
        held = _whole_groups(_connected_rows(list(map(keys_of, sentences))), labels, wanted)
        if 2 * len(held) >= wanted:
            return held
    return None


def _connected_rows(keys: list[Sequence[Hashable]]) -> list[list[int]]:
    """Groups row numbers into connected components, where rows that share a key are connected."""
    from scipy.sparse import coo_array, csgraph

    first_row: dict[Hashable, int] = {}
    links = [(i, first_row.setdefault(key, i)) for i, row in enumerate(keys) for key in row]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), (len(keys), len(keys)))
    groups = collections.defaultdict(list)
    for row, group in enumerate(csgraph.connected_components(graph, directed=False)[1]):
        groups[group].append(row)
    return list(groups.values())


def _whole_groups(groups: list[list[int]], labels: Sequence[Hashable], wanted: int) -> set[int]:
    """Draws whole groups of about `wanted` rows, leaving train every class and half the rows."""
    random.Random(0).shuffle(groups)
    groups.sort(key=lambda group: max(len(group), wanted))  # Large ones are the last resort.
    held, remaining = set[int](), collections.Counter(labels)
    for group in groups:
        if len(held) >= (wanted if len(group) <= wanted else wanted / 2):
            break
        counts = collections.Counter(labels[row] for row in group)
        keeps_classes = all(count < remaining[label] for label, count in counts.items())
        if keeps_classes and 2 * (len(held) + len(group)) <= len(labels):
            held.update(group)
            remaining.subtract(counts)
    return held
