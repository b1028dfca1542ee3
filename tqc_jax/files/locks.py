"""One writer per output folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from tqc_jax.errors import InputError

# NFS and Lustre share a file's lock between nodes, but not a folder's.
LOCK_FILE = ".lock"


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which ends with the process. Its empty file may stay behind."""
    try:
        held = filelock.FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is writing {folder}; wait for it to end") from None
    with held:
        yield


def contents(folder: Path) -> list[Path]:
    """What a folder holds, apart from its lock."""
    return [path for path in folder.iterdir() if path.name != LOCK_FILE]
