"""A run's `metrics.jsonl` and TensorBoard events."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from nli_jax.training.workdir.checkpoints import Progress
from parser_port.io.storage import atomic_file


def _is_covered(line: str, resumed: Progress) -> bool:
    try:
        row = json.loads(line)
    except ValueError:  # A crash or a full disk cut it short.
        return False
    last = resumed.scored_step if row["split"] == "dev" else resumed.step
    return line.endswith("\n") and row["step"] <= last


class MetricsLog:
    def __init__(self, path: Path, events: Path, resumed: Progress):
        """Forgets what was logged after the checkpoint, since those steps will run again."""
        self._path = path
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        with atomic_file(path) as partial:
            kept = (line for line in lines if _is_covered(line, resumed))
            partial.write_text("".join(kept), encoding="utf-8")
        # Absolute, or tensorboardX would take a colon in the name for a remote scheme.
        self._events = SummaryWriter(str(events.resolve()), purge_step=resumed.step + 1)

    def write(self, step: int, split: str, values: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "split": split, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(f"{split}/{name}", value, step)
        self._events.flush()

    def flush_to_disk(self) -> None:
        with self._path.open("a") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._events.close()
