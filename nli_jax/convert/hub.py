"""Names on the Hugging Face hub: telling one from a path, and fetching its files."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from parser_port.errors import InputError

_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w./-]*))?", re.ASCII)
_OUR_FOLDERS = ("runs", "models")  # The docs' names for local ones.
_PATIENCE_SECONDS = 5


class HubName(NamedTuple):
    """`revision` is a branch, a tag or a commit."""

    repository: str
    revision: str | None = None

    @classmethod
    def of(cls, text: str) -> Self | None:
        """None for what must be a path: it begins with a folder that is here, and has no `@`."""
        if not (found := _NAME.fullmatch(text)) or Path(text).exists():
            return None
        first = text.partition("/")[0]
        is_path = not found[2] and (first in _OUR_FOLDERS or Path(first).is_dir())
        return None if is_path else cls(found[1], found[2])

    def __str__(self) -> str:
        return "@".join(filter(None, self))

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub's errors have no common type.
            # The first line is only the status; the reason and the cure come after it.
            reason = re.sub(r"\s*\(Request ID:[^)]*\)", "", " ".join(str(error).split()))
            raise InputError(
                f"{self} is not a folder, and the Hugging Face hub did not supply it: {reason}"
            ) from error

    def newest_commit(self) -> str:
        from huggingface_hub import model_info

        with self._asking():
            return model_info(
                self.repository, revision=self.revision, timeout=_PATIENCE_SECONDS
            ).sha

    def fetch(self, names: list[str]) -> Path:
        """A folder, named for the commit, that has those of `names` that exist."""
        from huggingface_hub import snapshot_download

        with self._asking():
            found = snapshot_download(self.repository, revision=self.revision, allow_patterns=names)
        return Path(found)
