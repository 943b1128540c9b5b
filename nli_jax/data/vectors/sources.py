"""Finds the file that the config field `vectors` names, downloading GloVe if necessary."""

from pathlib import Path

from nli_jax.runtime.locations import DataFile, Release
from parser_port.errors import InputError

_NAMED = {
    "glove-6b": Release(
        "https://nlp.stanford.edu/data/glove.6B.zip",
        "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        folder="glove.6B",
    ),
    "glove-840b": Release(
        "https://nlp.stanford.edu/data/glove.840B.300d.zip",
        "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        folder="glove.840B.300d",
    ),
}


def _file_name(named: str) -> str:
    return f"glove.{named.removeprefix('glove-').upper()}.300d.txt"


def local_vectors(source: str) -> DataFile | None:
    """Returns the file that `source` names, or None for `random` or if a download is needed."""
    if release := _NAMED.get(source):
        return release.in_data_folder(_file_name(source)) or release.downloaded(_file_name(source))
    return None if source == "random" else DataFile(Path(source).expanduser())


def find_vectors(source: str) -> DataFile:
    """Returns the vector file for a path or a GloVe name, downloading GloVe if necessary."""
    if source in _NAMED:
        try:
            return _NAMED[source].find(_file_name(source))
        except InputError as error:
            raise InputError(f"{error} Or set vectors to a file, or to random.") from None
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"vectors is {source!r}, which is neither a file nor one of: "
            f"{', '.join(_NAMED)}, random."
        )
    return DataFile(path)
