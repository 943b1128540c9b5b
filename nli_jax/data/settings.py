"""Which data a run reads."""

from typing import NamedTuple

MOST_MADE_PAIRS = 100  # For each real one, which is more than any sentences yield.


class DataSettings(NamedTuple):
    """The fields of these names in a config's `data`.

    `dev_by_row` is no field. It marks a run that release a9703d9 or an earlier one began, which
    keeps the data that it began with: a dev split drawn by row, a named set of any size, -1 for no
    label, and two-way scores for a split without a contradiction.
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
    ways: int = 0
    dev_by_row: bool = False
