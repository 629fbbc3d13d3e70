"""Object stores, through PyArrow, so that neither side needs Hadoop's connectors."""

from __future__ import annotations

import os
import re
from functools import cache

from pyarrow import ArrowInvalid, fs

from classrep.errors import ImageError
from classrep.images.limits import check_file_size

_URI = re.compile(r"([a-z][a-z0-9]+)://([^/]*)/?(.*)", re.DOTALL)
# PyArrow raises a plain OSError with no errno for these, just as it does for a fault that may pass.
_LASTING = re.compile("ACCESS_DENIED|InvalidObjectState|Not a regular file|is a directory")


def is_uri(path: str) -> bool:
    return _URI.match(path) is not None


def locate(uri: str) -> tuple[fs.FileSystem, str]:
    """Give a URI's file system and its path there. What follows the bucket is taken as it stands, `%` and all."""
    match = _URI.match(uri)
    assert match is not None
    system, root = _system(match[1], match[2])
    return system, f"{root.rstrip('/')}/{match[3]}".rstrip("/")


def fetch(uri: str) -> bytes:
    """Give an object's bytes. A fault that may pass fails the task, so that Spark tries it again."""
    try:
        system, path = locate(uri)
        with system.open_input_file(path) as file:
            check_file_size(file.size())
            return bytes(file.read())
    except FileNotFoundError:
        raise ImageError("no such file") from None
    except (OSError, ArrowInvalid) as error:
        if isinstance(error, ArrowInvalid | PermissionError | IsADirectoryError) or _LASTING.search(str(error)):
            raise ImageError(f"it can't be read: {error}") from None
        raise


@cache
def _system(scheme: str, bucket: str) -> tuple[fs.FileSystem, str]:
    if scheme in ("http", "https"):
        raise ImageError("URLs aren't fetched; download it")
    if scheme not in ("s3", "s3a"):
        return fs.FileSystem.from_uri(f"{scheme}://{bucket}/")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(endpoint_override=endpoint, region=_region(bucket, is_on_aws=not endpoint)), bucket


def _region(bucket: str, *, is_on_aws: bool) -> str:
    """AWS_REGION is where this program runs, and the bucket may be elsewhere. Only AWS itself is asked where."""
    named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not is_on_aws:
        return named or "us-east-1"
    try:
        return str(fs.resolve_s3_region(bucket))
    except OSError:
        # A private network, GovCloud or China has no way to the address that answers this.
        if named:
            return named
        raise
