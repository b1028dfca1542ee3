"""Orbax checkpoints: `checkpoints/EPOCH` holds the latest state, the best one and the history.

They are written together, so that they always agree, and as host arrays, so that any number and
kind of devices can restore them.
"""

import shutil
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from tqc_jax.errors import InputError


def save(folder: Path, epoch: int, state: Any) -> None:
    """Write the state, and only then remove the older ones."""
    path = folder.absolute() / str(epoch)
    # Orbax writes under another name and then renames, so a numbered folder is complete.
    ocp.PyTreeCheckpointer().save(path, jax.device_get(state))
    for other in list(path.parent.iterdir()):
        if other != path and other.is_dir():
            shutil.rmtree(other)


def latest_epoch(folder: Path) -> int:
    """The epoch of the newest checkpoint; 0 if there is none."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdigit()), default=0)


def restore(folder: Path, epoch: int, like: Any) -> Any:
    """The state of an epoch, as a tree of the same structure as `like`."""
    path = folder.absolute() / str(epoch)
    try:
        return ocp.PyTreeCheckpointer().restore(path, jax.device_get(like))
    # Orbax wraps a failed read in a bare Exception.
    except Exception as error:
        raise InputError(
            f"the checkpoint {path} is damaged; remove it to train from the start"
        ) from error
