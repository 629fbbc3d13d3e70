"""Object stores, through PyArrow, so that neither side needs Hadoop's connectors."""

from __future__ import annotations

import os
import re
from functools import cache

from pyarrow import ArrowInvalid, fs

from classrep.errors import ImageError
from classrep.images.limits import check_file_size

_URI = re.compile(r"([a-z][a-z0-9]+)://([^/]*)/?(.*)", re.DOTALL)
_LASTING = re.compile("ACCESS_DENIED|InvalidObjectState|Permission denied|Not a regular file|is a directory")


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
        if isinstance(error, ArrowInvalid) or _LASTING.search(str(error)):
            raise ImageError(f"it can't be read: {error}") from None
        raise


@cache
def _system(scheme: str, bucket: str) -> tuple[fs.FileSystem, str]:
    if scheme in ("http", "https"):
        raise ImageError("URLs aren't fetched; download it")
    if scheme not in ("s3", "s3a"):
        return fs.FileSystem.from_uri(f"{scheme}://{bucket}/")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    # Only AWS itself is asked where a bucket is, and only if nothing else was named.
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    return fs.S3FileSystem(endpoint_override=endpoint, region=region), bucket
