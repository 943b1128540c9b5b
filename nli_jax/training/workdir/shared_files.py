"""Keeps one copy on disk of the large files that runs have in common, such as word vectors.

Equal files become hard links to one another. So each model folder stays whole when it is moved or
copied, or when the others are deleted. The cache only remembers where the files are.
"""

import contextlib
import filecmp
import hashlib
from pathlib import Path

from nli_jax.runtime.locations import cache_folder

LARGE_BYTES = 2**20


def share_large_files(folder: Path) -> None:
    """Links each large file in a folder to an equal one of another run.

    A file that cannot be linked, as across file systems, stays a copy.
    """
    for file in folder.resolve().rglob("*"):
        if file.is_file() and (size := file.stat().st_size) >= LARGE_BYTES:
            with contextlib.suppress(OSError):
                _share(file, cache_folder() / "copies" / f"{file.name}-{size}")


def _share(file: Path, addresses: Path) -> None:
    """Notes where `file` is, and links it to the oldest file that equals it.

    `addresses` has a symbolic link to each file of this name and size that a run has written.
    """
    addresses.mkdir(parents=True, exist_ok=True)
    own = addresses / hashlib.sha256(bytes(file)).hexdigest()[:16]
    own.unlink(missing_ok=True)
    own.symlink_to(file)  # First, so that of two runs that start together one finds the other.
    for address in sorted(addresses.iterdir(), key=lambda each: each.lstat().st_mtime_ns):
        if not address.exists():
            address.unlink(missing_ok=True)
        elif not address.samefile(file) and _replace_with_link(file, address.resolve()):
            return


def _replace_with_link(file: Path, other: Path) -> bool:
    link = file.with_name(f".{file.name}.link.partial")
    try:
        link.hardlink_to(other)
        # Compared after linking, since `other` may be replaced at any moment.
        if same := filecmp.cmp(link, file, shallow=False):
            link.replace(file)
        return same
    except OSError:
        return False
    finally:
        link.unlink(missing_ok=True)
