"""A run's `metrics.jsonl` and TensorBoard events."""

import json
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from parser_port.storage import atomic_file


class MetricsLog:
    def __init__(self, path: Path, events: Path, resumed_step: int):
        """Forgets what was logged after `resumed_step`, since those steps will run again."""
        self._path = path
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        whole = [line for line in lines if line.endswith("\n")]
        with atomic_file(path) as partial:
            kept = (line for line in whole if json.loads(line)["step"] <= resumed_step)
            partial.write_text("".join(kept), encoding="utf-8")
        # Absolute, or tensorboardX would take a colon in the name for a remote scheme.
        self._events = SummaryWriter(str(events.resolve()), purge_step=resumed_step + 1)

    def write(self, step: int, split: str, values: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "split": split, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(f"{split}/{name}", value, step)
        self._events.flush()

    def close(self) -> None:
        self._events.close()
