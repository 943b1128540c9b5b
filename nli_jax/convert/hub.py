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


def refuse_file_or_address(source: str) -> None:
    """Refuses a model's web page or one file of its folder, and says what to give instead."""
    page = (
        r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/([\w.-]+(?:/[\w.-]+)?)(?:/\w+/([\w.-]+))?"
    )
    if (found := re.match(page, source)) and not Path(source).exists():
        name = HubName(found[1], None if found[2] == "main" else found[2])
        raise InputError(f"{source} is a web address. Give the model's name on the hub: {name}")
    path = Path(source).expanduser()
    if path.is_file() and re.fullmatch(r".*\.(safetensors|json)|pytorch_model.*\.bin", path.name):
        raise InputError(
            f"{source} is one file of a model, which also needs its config and tokenizer. Give the "
            f"folder that has them all, such as {path.parent}."
        )


class HubName(NamedTuple):
    """A repository on the hub, and perhaps a branch, tag or commit of it."""

    repository: str
    revision: str | None = None

    @classmethod
    def of(cls, text: str) -> Self | None:
        found = _NAME.fullmatch(text)
        return cls(found[1], found[2]) if found and not Path(text).exists() else None

    @property
    def may_be_a_path(self) -> bool:
        """Whether it is more likely a mistyped folder: it has no owner, or begins with a folder."""
        first, _, rest = self.repository.partition("/")
        return not self.revision and (not rest or first in _OUR_FOLDERS or Path(first).is_dir())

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

    def fetch(self, names: list[str], download: bool = True, again: bool = False) -> Path:
        """Returns a folder, named for the commit, that has those of `names` that exist.

        Without `download` the hub is not asked, and with `again` cached files are not trusted.
        """
        from huggingface_hub import snapshot_download

        with self._asking():
            found = snapshot_download(
                self.repository,
                revision=self.revision,
                allow_patterns=names,
                local_files_only=not download,
                force_download=again,
            )
        return Path(found)
