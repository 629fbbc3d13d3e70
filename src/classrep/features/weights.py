"""Find a network's weights: in a folder that the user names, or on the hub at the pinned revision."""

from __future__ import annotations

import errno
import hashlib
import logging
import os
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from classrep.errors import ClassrepError, option
from classrep.features.space import Weights
from classrep.files import PathLike

FILE_NAME = "model.safetensors"
_DISK_FAULTS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR, errno.EEXIST)
log = logging.getLogger(__name__)


def load_weights(weights: Weights, folder: PathLike | None = None) -> dict[str, np.ndarray]:
    return load_file(weights_file(weights, folder))


def weights_file(weights: Weights, folder: PathLike | None = None) -> Path:
    """Give the safetensors file with the right digest. With a folder (or CLASSREP_WEIGHTS), look only there."""
    folder = folder or os.environ.get("CLASSREP_WEIGHTS")
    if folder:
        for candidate in sorted(Path(folder).rglob("*.safetensors")):
            if file_digest(candidate) == weights.sha256:
                return candidate
        raise ClassrepError(
            f"No .safetensors file under {folder} holds the weights of {weights.repo or 'this network'} "
            f"(SHA-256 {weights.sha256}). Copy {_address(weights) if weights.repo else 'that file'} there."
        )
    if weights.repo is None:
        raise ClassrepError(
            f"This backbone's weights (SHA-256 {weights.sha256}) came from a folder. Pass it as {option('weights')}."
        )
    path = download(weights.repo, weights.revision)
    if file_digest(path) != weights.sha256:
        raise ClassrepError(f"{path.resolve()} is damaged: its SHA-256 is wrong. Delete it and run again.")
    return path


def find_weights(name: str, repo: str | None, folder: PathLike | None = None) -> tuple[Weights, Path]:
    """Pin the weights of a timm network: NAME.safetensors in the folder if one is named, or else the hub's."""
    folder = folder or os.environ.get("CLASSREP_WEIGHTS")
    if folder:
        for stem in (name, name.partition(".")[0]):
            for path in (Path(folder, f"{stem}.safetensors"), Path(folder, stem, FILE_NAME)):
                if path.is_file():
                    return Weights(file_digest(path)), path
        raise ClassrepError(f"{folder} has no {name}.safetensors. Put the network's weights there under that name.")
    if not repo:
        raise ClassrepError(
            f"timm has no published weights for {name}. Pass a folder with {name}.safetensors as {option('weights')}."
        )
    path = download(repo.rstrip("/"), None)
    # The hub's cache keeps each file in a folder named after its commit.
    return Weights(file_digest(path), repo.rstrip("/"), path.parent.name), path


def download(repo: str, revision: str | None) -> Path:
    """Give a repository's weights from the hub's cache, asking the hub only if they aren't there."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # The environment variable of this name is read once, at import, which timm or the caller may have done already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        if isinstance(cached := try_to_load_from_cache(repo, FILE_NAME, revision=revision), str):
            return Path(cached)
        log.info("Downloading %s. This happens once.", repo)
        return Path(hf_hub_download(repo, FILE_NAME, revision=revision))
    except Exception as error:  # The hub client lets through the errors of whichever HTTP library it uses.
        cause, way = _diagnosis(error)
        raise ClassrepError(
            f"Can't download {repo} ({cause}). {way}, or copy "
            f"{_address(Weights('', repo, revision))} to {repo.rpartition('/')[2]}.safetensors in a folder, "
            f"and pass that as {option('weights')}."
        ) from error


def _diagnosis(error: BaseException) -> tuple[str, str]:
    """Give the cause of a failed download, and the way out."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled

    # Whatever went wrong, this one says only to check the connection.
    if isinstance(error, LocalEntryNotFoundError) and error.__cause__ is not None:
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    if isinstance(error, OfflineModeIsEnabled):
        return "offline mode is on", "Unset HF_HUB_OFFLINE"
    if isinstance(error, HfHubHTTPError) and error.response is not None:
        status = error.response.status_code
        way = "Try again later" if status == 429 or status >= 500 else "Check HF_TOKEN, HF_ENDPOINT and any proxy"
        return f"the hub answered {status}: {cause}", way
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return cause, "Point HF_HOME at a writable folder that has room"
    return cause, "Check the connection, and any proxy and its certificate"


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _address(weights: Weights) -> str:
    return f"https://huggingface.co/{weights.repo}/resolve/{weights.revision or 'main'}/{FILE_NAME}"
