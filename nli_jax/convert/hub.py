"""Tells names on the Hugging Face hub from local paths, and downloads a repository's files."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from parser_port.errors import InputError

_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w./-]*))?", re.ASCII)
_LOCAL_FOLDERS = ("runs", "models")  # The docs use these as names of local folders.
_WEB_PAGE = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/([\w.-]+(?:/[\w.-]+)?)(?:/\w+/([\w.-]+))?"
)
_TIMEOUT_SECONDS = 5


def refuse_file_or_address(source: str) -> None:
    """Raises InputError, with what to give instead, for a model's web page or one of its files."""
    if (found := _WEB_PAGE.match(source)) and not Path(source).exists():
        name = HubName(found[1], None if found[2] == "main" else found[2])
        raise InputError(f"{source} is a web address. Give the model's name on the hub: {name}")
    path = Path(source).expanduser()
    if path.is_file() and re.fullmatch(r".*\.(safetensors|json)|pytorch_model.*\.bin", path.name):
        raise InputError(
            f"{source} is one file of a model, which also needs its config and tokenizer. Give the "
            f"folder that has them all, such as {path.parent}."
        )


class HubName(NamedTuple):
    """Names a repository on the Hugging Face hub, and optionally a branch, tag or commit."""

    repository: str
    revision: str | None = None

    @classmethod
    def of(cls, text: str) -> Self | None:
        """Parses `[OWNER/]NAME[@REVISION]`. Returns None for other text or an existing path."""
        found = _NAME.fullmatch(text)
        return cls(found[1], found[2]) if found and not Path(text).exists() else None

    @property
    def may_be_a_path(self) -> bool:
        """Says whether this is likely a mistyped path: its owner is missing or names a folder."""
        first, _, rest = self.repository.partition("/")
        return not self.revision and (not rest or first in _LOCAL_FOLDERS or Path(first).is_dir())

    def __str__(self) -> str:
        return "@".join(filter(None, self))

    @contextlib.contextmanager
    def _explained_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub's errors have no common type.
            # The first line is only the status; the reason and the fix come after it.
            reason = re.sub(r"\s*\(Request ID:[^)]*\)", "", " ".join(str(error).split()))
            raise InputError(
                f"{self} is not a folder, and the Hugging Face hub did not supply it: {reason}"
            ) from error

    def newest_commit(self) -> str:
        from huggingface_hub import model_info

        with self._explained_errors():
            return model_info(self.repository, revision=self.revision, timeout=_TIMEOUT_SECONDS).sha

    def fetch(self, names: list[str], download: bool = True, force: bool = False) -> Path:
        """Downloads the files that match `names`, and returns their folder, named for the commit.

        Without `download`, only the local cache is read. `force` downloads cached files again.
        """
        from huggingface_hub import snapshot_download

        with self._explained_errors():
            found = snapshot_download(
                self.repository,
                revision=self.revision,
                allow_patterns=names,
                local_files_only=not download,
                force_download=force,
            )
        return Path(found)
