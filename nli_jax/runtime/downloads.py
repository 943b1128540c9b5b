"""Downloads files, giving each its final name only once it is known to be complete."""

import gzip
import logging
import zlib
from pathlib import Path
from typing import Any

from parser_port.errors import InputError

logger = logging.getLogger(__name__)
_TIMEOUTS = (5, 60)  # Seconds to connect, and between bytes.


def download(address: str, sha256: str | None, target: Path) -> None:
    """Downloads `address` to `target` and checks it, or raises InputError with the reason."""
    import pooch
    import requests

    def fetch(url: str, partial: str, owner: Any) -> None:
        pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUTS)(url, partial, owner)
        if sha256 is None and target.suffix == ".gz":  # gzip has a checksum of its own.
            with gzip.open(partial) as file:
                while file.read(2**20):
                    pass

    logger.info("Downloading %s to %s.", address, target.parent)
    pooch.get_logger().setLevel(logging.WARNING)
    incomplete = (requests.exceptions.ChunkedEncodingError, EOFError, zlib.error, gzip.BadGzipFile)
    try:
        pooch.retrieve(address, sha256, fname=target.name, path=target.parent, downloader=fetch)
    except requests.HTTPError as error:
        raise InputError(f"the server refused it ({error})") from error
    except incomplete as error:
        raise InputError("it arrived incomplete") from error
    except requests.RequestException as error:
        raise InputError("there is no connection to its server") from error
    except ValueError as error:
        raise InputError("its checksum is not the published one") from error
