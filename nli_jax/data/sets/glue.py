"""Reads the GLUE tasks from the folders that GLUE's download script creates."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.labels import standard_label
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.data.splits import Splits, labelled
from nli_jax.runtime.locations import data_folder, plain_or_gzipped
from parser_port.errors import InputError
from parser_port.io.text_files import read_lines

logger = logging.getLogger(__name__)


class Layout(NamedTuple):
    """A GLUE task's folder and column positions. The label is -1 where rows vary in length."""

    folder: str
    sentences: tuple[int, ...]
    label: int
    header: bool = True
    regression: bool = False
    dev: str = "dev"


LAYOUTS = {
    "mnli": Layout("MNLI", (8, 9), -1, dev="dev_matched"),
    "rte": Layout("RTE", (1, 2), 3),
    "qqp": Layout("QQP", (3, 4), 5),
    "qnli": Layout("QNLI", (1, 2), 3),
    "mrpc": Layout("MRPC", (3, 4), 0),
    "sst2": Layout("SST-2", (0,), 1),
    "cola": Layout("CoLA", (3,), 1, header=False),
    "stsb": Layout("STS-B", (7, 8), 9, regression=True),
    "wnli": Layout("WNLI", (1, 2), 3),
    "snli": Layout("SNLI", (7, 8), -1),
}
MT_DNN_TASKS = [name for name in LAYOUTS if name not in ("wnli", "snli")]


def find_folder(name: str) -> Path | None:
    """Returns a GLUE task's folder under NLI_JAX_DATA, or None if it is not there."""
    data, folder = data_folder(), LAYOUTS[name].folder
    candidates = [data / "glue_data" / folder, data / folder] if data else []
    return next((path for path in candidates if plain_or_gzipped(path / "train.tsv")), None)


def read_task(name: str, folder: Path, encoding: str = "") -> tuple[Splits, dict[str, int]]:
    """Returns a task's train and dev pairs, and the counts of dropped rows. Test is unlabelled."""
    layout, splits, left_out = LAYOUTS[name], {}, {}
    for split in ("train", layout.dev):
        path = folder / f"{split}.tsv"
        splits[split], left_out[split] = _read(plain_or_gzipped(path) or path, layout, encoding)
    return splits, left_out


def _read(path: Path, layout: Layout, encoding: str) -> tuple[list[Pair], int]:
    pairs: list[Pair] = []
    broken = []
    needed = 1 + max(layout.label, max(layout.sentences) + (layout.label < 0))
    for number, line in enumerate(read_lines(path, None, encoding), 1):
        cells = line.rstrip("\n " if layout.label < 0 else None).split("\t")
        if not line.strip() or (layout.header and number == 1):
            continue
        if len(cells) < needed:
            broken.append(number)
            continue
        written = cells[layout.label]
        label = written if layout.regression else standard_label(written)
        if layout.regression and not _is_finite(written):
            raise InputError(f"{path}, line {number}: the score {label!r} is not a number.")
        premise = Sentence(cells[layout.sentences[0]])
        hypothesis = Sentence(cells[layout.sentences[1]] if len(layout.sentences) > 1 else "")
        pairs.append(Pair(premise, hypothesis, label, len(pairs), written_label=written))
    if broken:
        problem = f"{path}, line {broken[0]}: expected {needed} tab-separated columns or more"
        if layout.folder != "QQP" or not pairs:  # The first QQP release has some split rows.
            raise InputError(f"{problem}.")
        logger.warning("%s. Left out %d such line(s).", problem, len(broken))
    kept = pairs if layout.regression and pairs else labelled(pairs, str(path))
    return kept, len(pairs) + len(broken) - len(kept)


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
