"""Defines the settings that say which data a run reads."""

from typing import NamedTuple

MAX_MADE_PAIRS = 100  # The limit of data.made_pairs. No training pair yields this many.


class DataSettings(NamedTuple):
    """The fields of a config's `data` section, plus `dev_by_row`.

    `dev_by_row` marks a run started by release a9703d9 or earlier. Such a run resumes under the
    data rules it started with: dev is held out by row, a named set may have any size, -1 means no
    label, and a split without a contradiction is scored two-way.
    """

    name: str = ""
    train: str = ""
    dev: str = ""
    test: str = ""
    encoding: str = ""
    columns: str = ""
    labels: str = ""
    train_size: int = 0
    made_pairs: float = 0.0
    made_from: str = ""
    template: str = ""
    ways: int = 0
    dev_by_row: bool = False
