"""Orbax checkpoints: `checkpoints/EPOCH` holds the latest state, the best one and the history.

They are written together, so that they always agree, and as host arrays, so that any number and
kind of devices can restore them.
"""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from tqc_jax.errors import InputError


def manager(folder: Path) -> ocp.CheckpointManager:
    """It removes a checkpoint only when the next is whole."""
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1, cleanup_tmp_directories=True, enable_async_checkpointing=False
    )
    return ocp.CheckpointManager(folder.absolute(), options=options)


def save(checkpoints: ocp.CheckpointManager, epoch: int, state: Any) -> None:
    checkpoints.save(epoch, args=ocp.args.PyTreeSave(jax.device_get(state)))


def restore(checkpoints: ocp.CheckpointManager, epoch: int, like: Any) -> Any:
    """The state of an epoch, as a tree of the same structure as `like`."""
    path = Path(checkpoints.directory, str(epoch))
    # In a run of format 1 the state lies in the epoch's folder itself.
    item = path / "default" if (path / "default").is_dir() else path
    try:
        return ocp.PyTreeCheckpointer().restore(item, jax.device_get(like))
    # Orbax wraps a failed read in a bare Exception.
    except Exception as error:
        raise InputError(
            f"the checkpoint {path} is damaged; remove it to train from the start"
        ) from error
