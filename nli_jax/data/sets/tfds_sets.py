"""Reads pairs from TensorFlow Datasets (TFDS), for data named `tfds:NAME[/CONFIG]`."""

import contextlib
import importlib.util
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nli_jax.data.formats.pair_files import ReadOptions, to_pairs
from nli_jax.data.pairs import Pair
from nli_jax.runtime.locations import cache_folder, data_folder
from parser_port.errors import InputError

PREFIX = "tfds:"


def _import_tfds() -> Any:
    try:
        import tensorflow_datasets
    except ImportError:
        raise InputError("tfds: data needs nli-jax's tfds extra: pip install '.[tfds]'") from None
    return tensorflow_datasets


def _need_tensorflow(why: str) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise InputError(f"{why} needs TensorFlow: pip install '.[tfds-download]'")


def _roots() -> list[Path]:
    """Returns the folders to search for a prepared data set. Downloads go to the last folder."""
    usual = Path(os.environ.get("TFDS_DATA_DIR") or Path.home() / "tensorflow_datasets")
    return [root for root in (data_folder(), usual, cache_folder() / "tfds") if root]


def prepared_files(name: str) -> list[Path]:
    """Returns the files of a TFDS data set, or an empty list if it has not been prepared."""
    folder = _prepared_folder(name, _roots())
    return list(folder.iterdir()) if folder else []


def _prepared_folder(name: str, roots: list[Path]) -> Path | None:
    """Returns the folder of a data set's newest version in the first root that has it, or None."""
    for root in roots:
        for pattern in ("*.*.*", "*/*.*.*"):  # The second is a data set whose config was not named.
            found = [info.parent for info in (root / name).glob(f"{pattern}/dataset_info.json")]
            if len(configs := sorted({folder.parent.name for folder in found})) > 1:
                raise InputError(
                    f"{name} has the configs {', '.join(configs)}; name one: {name}/CONFIG."
                )
            if found:
                return max(found, key=lambda path: list(map(int, re.findall(r"\d+", path.name))))
    return None


class TfdsSet:
    """A TFDS data set, downloaded and prepared if necessary. `splits` maps our names to TFDS's."""

    def __init__(self, name: str):
        if not re.fullmatch(r"\w+(/\w[\w.-]*)?", name):
            raise InputError(f"Name a TensorFlow Datasets set as tfds:NAME[/CONFIG], not {name!r}.")
        tfds, roots = _import_tfds(), _roots()
        if folder := _prepared_folder(name, roots):
            self._builder = tfds.builder_from_directory(folder)
        else:
            _need_tensorflow(
                f"{name} is not prepared in {' or '.join(map(str, roots))}. Preparing it"
            )
            try:
                self._builder = tfds.builder(name, data_dir=roots[-1], file_format="array_record")
                self._builder.download_and_prepare()
            except Exception as error:  # TFDS passes on whatever its downloads and builders raise.
                reason = str(error).strip().splitlines()[0]
                message = f"TensorFlow Datasets could not prepare {name}: {reason}"
                raise InputError(message) from error
        self._name = name
        self.splits = {s.replace("validation", "dev"): s for s in self._builder.info.splits}

    def read(self, split: str, read_options: ReadOptions) -> Iterator[Pair]:
        return to_pairs(self._rows(self.splits[split]), read_options)

    def _rows(self, split: str) -> Iterator[tuple[str, dict[str, Any]]]:
        info = self._builder.info
        if info.file_format and info.file_format.value in ("array_record", "parquet"):
            examples = self._builder.as_data_source(split)
        else:
            _need_tensorflow(f"{self._name} was not prepared as ArrayRecord, so reading it")
            examples = self._builder.as_dataset(split).as_numpy_iterator()
        for number, example in enumerate(examples, 1):
            row = {key: _python_value(value, info.features[key]) for key, value in example.items()}
            yield f"{PREFIX}{self._name}:{split}, row {number}", row


def _python_value(value: Any, feature: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, int) and value >= 0 and hasattr(feature, "int2str"):
        return feature.int2str(value)
    # TFDS gives text as bytes. Invalid UTF-8 stays bytes, and is refused only if the field is used.
    with contextlib.suppress(UnicodeError):
        return value.decode() if isinstance(value, bytes) else value
    return value
