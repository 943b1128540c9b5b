"""Which data a run reads."""

from typing import NamedTuple

MOST_MADE_PAIRS = 100  # For each real one, which is more than any sentences yield.


class DataSettings(NamedTuple):
    """The fields of these names in a config's `data`."""

    name: str = ""
    train: str = ""
    dev: str = ""
    test: str = ""
    encoding: str = ""
    columns: str = ""
    labels: str = ""
    made_pairs: float = 0.0
