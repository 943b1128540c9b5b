"""Which data a run reads."""

from typing import NamedTuple


class DataSettings(NamedTuple):
    """The fields of these names in a config's `data`."""

    name: str = ""
    train: str = ""
    dev: str = ""
    test: str = ""
    encoding: str = ""
    columns: str = ""
    labels: str = ""
