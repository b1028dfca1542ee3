"""Saying, once for each cause, that plain JAX takes the kernels' place."""

import contextlib
import logging
from collections.abc import Iterator

from fem.kernels.kinds import Unsupported

_log = logging.getLogger(__name__)
_said: set[str] = set()


def say(cause: str, detail: str = "") -> None:
    """Log a warning, unless it was given for that cause before."""
    if cause not in _said:
        _said.add(cause)
        _log.warning(
            f"Warning: plain JAX, which is slower, takes the place of compiled kernels: {cause}"
            f"{f' ({detail})' if detail else ''}."
        )


@contextlib.contextmanager
def on_failure() -> Iterator[None]:
    """Around the building of a kernel: any error is said, and raised as `Unsupported`."""
    try:
        yield
    except Unsupported as error:
        say(str(error), error.place)
        raise
    except Exception as error:  # of LLVM, of XLA, or of ours: none need cost the user a result
        say("one failed to compile", f"{type(error).__name__}: {' '.join(str(error).split()):.300}")
        raise Unsupported(str(error)) from error
