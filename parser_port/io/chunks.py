"""Parts of a stream that fit in memory, however long its items are."""

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
_MOST_CHARACTERS = 4_000_000


def take(items: Iterator[T], most: int, characters: Callable[[T], int]) -> list[T]:
    """The next `most` items, or fewer if they are long."""
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += characters(item)
        if len(chunk) == most or size > max(_MOST_CHARACTERS, 500 * most):
            break
    return chunk
