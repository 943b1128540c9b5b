"""Names every file in a workdir."""

from pathlib import Path
from urllib.parse import quote, unquote


class WorkdirPaths:
    """The paths of the files that a run keeps in the folder `path`. It creates nothing on disk."""

    def __init__(self, path: Path):
        self.path = path
        # Training writes these.
        self.config = path / "config.json"
        self.start = path / "start.json"
        self.metrics = path / "metrics.jsonl"
        self.events = path / "tensorboard"
        self.checkpoints = path / "checkpoints"
        self.model = path / "model"
        self.predictions = path / "predictions"
        self.results = path / "results.json"
        self.lock = path / ".lock"
        # A sweep adds these.
        self.record = path / "record.json"
        self.attempts = path / "attempts.jsonl"
        self.sweep_log = path / "sweep.log"
        self.sweep_lock = path / ".sweep.lock"
        self._evaluations = path / "evaluations"

    def is_written_by_a_run(self, path: Path) -> bool:
        """Returns whether training or a sweep writes `path`. Users may add other files."""
        if path.parent == self.predictions:
            return path.match("dev*.jsonl") or path.match("test*.jsonl")
        reserved = set(vars(self).values()) - {self.path, self.predictions}
        return not reserved.isdisjoint([path, *path.parents])

    def scratch(self, folder: Path) -> Path:
        """Returns the temporary folder where `folder`'s files are written before they move in."""
        return self.path / f".{folder.name}.partial"

    def split_predictions(self, split: str) -> Path:
        return self.predictions / f"{split}.jsonl"

    def evaluation(self, name: str) -> Path:
        """Returns the path of the scores on the extra evaluation set `name`."""
        return self._evaluations / f"{quote(name, safe='')}.json"

    def evaluated_sets(self) -> list[str]:
        """Returns the names of the extra evaluation sets that have saved scores."""
        return [unquote(path.stem) for path in sorted(self._evaluations.glob("*.json"))]


NAMES = WorkdirPaths(Path())  # The same names, relative to any workdir.
