"""Splits a stream into chunks that fit in memory, however long its items are."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_MAX_CHARACTERS = 4_000_000


def take(items: Iterator[T], max_items: int, characters: Callable[[T], int]) -> list[T]:
    """Returns the next `max_items` items, or fewer if their total `characters` grows too large."""
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += characters(item)
        if len(chunk) == max_items or size > max(_MAX_CHARACTERS, 500 * max_items):
            break
    return chunk


def started(items: Iterable[T]) -> Iterator[T]:
    """Returns the same items after reading the first, so that an error in it is raised now."""
    items = iter(items)
    return itertools.chain(list(itertools.islice(items, 1)), items)
