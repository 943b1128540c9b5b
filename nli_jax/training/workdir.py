"""A run's folder, and the rule that it belongs to one config."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock
from ml_collections import ConfigDict

from nli_jax.config import flatten
from parser_port.errors import InputError
from parser_port.storage import read_versioned, write_versioned

FORMAT_VERSION = 1
_MAY_CHANGE = (
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.log_every",
    "train.checkpoint_every",
)


def default_workdir(config_name: str, config: ConfigDict) -> Path:
    settings = json.dumps(flatten(config.to_dict()), sort_keys=True)
    return Path("runs", f"{config_name}-{hashlib.sha256(settings.encode()).hexdigest()[:8]}")


class Workdir:
    def __init__(self, path: Path):
        self.path = path
        self.config = path / "config.json"
        self.metrics = path / "metrics.jsonl"
        self.events = path / "tensorboard"
        self.checkpoints = path / "checkpoints"
        self.model = path / "model"
        self.results = path / "results.json"

    @contextlib.contextmanager
    def claim(self, config: ConfigDict) -> Iterator[None]:
        """Keeps other runs out, once it is known that the folder is free or this config's."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"The workdir {self.path} is a file; name a folder.")
        created = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another run is using the workdir {self.path}.") from None
        try:
            self._check(config)
            yield
        finally:
            lock.release()
            if created and not self.config.exists():  # A run that never began leaves nothing.
                with contextlib.suppress(OSError):
                    Path(lock.lock_file).unlink(missing_ok=True)
                    self.path.rmdir()

    def record(self, config: ConfigDict) -> None:
        write_versioned(self.config, FORMAT_VERSION, config.to_dict())

    def _check(self, config: ConfigDict) -> None:
        if not self.config.exists():
            for path in (self.metrics, self.checkpoints, self.model, self.results):
                if path.exists():
                    raise InputError(
                        f"{self.path} holds {path.name} but no config.json, so it is not a run "
                        "that can resume. Choose another workdir."
                    )
            return
        saved = flatten(read_versioned(self.config, FORMAT_VERSION))
        wanted = flatten(config.to_dict())
        differences = [
            f"  {field}: {saved.get(field, 'absent')!r} there, {wanted.get(field, 'absent')!r} now"
            for field in sorted(saved.keys() | wanted.keys())
            if saved.get(field) != wanted.get(field) and field not in _MAY_CHANGE
        ]
        if differences:
            lines = [f"The workdir {self.path} holds a run with a different config:", *differences]
            raise InputError("\n".join([*lines, "Use those settings, or another workdir."]))
