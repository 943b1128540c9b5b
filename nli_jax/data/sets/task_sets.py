"""Reads the data of each task in a multi-task run."""

import re
from pathlib import Path
from typing import NamedTuple

from nli_jax.data.sets import glue
from nli_jax.data.sets.named import SPLITS, names_of, user_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import Splits, read_counted_splits
from parser_port.errors import InputError


class TaskSet(NamedTuple):
    """One task's splits and counts of dropped rows. `pairs` is false for single-sentence tasks."""

    splits: Splits
    left_out: dict[str, int]
    pairs: bool = True
    regression: bool = False


def read_task_sets(data: DataSettings) -> dict[str, TaskSet]:
    """Reads each task that `data.name` lists. The user's files make a single task, named "own"."""
    if user_files(data):
        if not data.train:
            raise InputError("In a multi-task run, data.dev and data.test go with data.train.")
        return {"own": TaskSet(*read_counted_splits(data))}
    return {name: _read_task(name, path, data) for name, path in task_folders(data.name).items()}


def task_folders(listed: str) -> dict[str, Path | None]:
    """Parses `data.name`, a comma-separated list of NAME or NAME=FOLDER, into folders by task."""
    entries = [entry.strip() for entry in listed.split(",")]
    tasks: dict[str, Path | None] = {}
    for entry in (e for x in entries for e in (glue.MT_DNN_TASKS if x == "glue" else [x])):
        name, _, folder = entry.partition("=")
        if name in tasks or not re.fullmatch(r"[A-Za-z][\w-]*", name):
            raise InputError(f"data.name needs distinct plain names for its tasks, not {name!r}.")
        tasks[name] = Path(folder).expanduser() if folder else None
    return tasks


def _read_task(name: str, folder: Path | None, data: DataSettings) -> TaskSet:
    if layout := glue.LAYOUTS.get(name):
        found = folder or glue.find_folder(name)
        if found and any(found.glob("train.tsv*")):
            if (data.columns or data.labels) and "," not in data.name:
                raise InputError(
                    f"data.columns and data.labels do not apply to GLUE's files, as {name}'s are."
                )
            read = glue.read_task(name, found, data.encoding)
            return TaskSet(*read, len(layout.sentences) == 2, layout.regression)
    files = dict.fromkeys(SPLITS, "")
    if folder:
        for split in SPLITS:
            matches = sorted(folder.glob(f"{split}.*"))
            if len(matches) > 1 or (not matches and split != "test"):
                raise InputError(
                    f"{folder} must hold one file named {split}.*, for the task {name}."
                )
            files[split] = str(matches[0]) if matches else ""
    elif name not in names_of("pairs"):
        fix = f"Put GLUE's {layout.folder} folder in NLI_JAX_DATA, or give" if layout else "Give"
        raise InputError(f"The task {name!r} has no data. {fix} it as {name}=FOLDER.")
    data = data._replace(name=name, train=files["train"], dev=files["dev"], test=files["test"])
    return TaskSet(*read_counted_splits(data))
