"""Progress bars. They go to a terminal; a pipe or a log gets plain lines of long jobs only."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_LINE = "{desc}: {n} of {total} {unit}s done, {remaining} left{postfix}"
_SECONDS_BETWEEN_LINES = 60


class _Lines(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(str(self).replace(", ? left", ""), file=sys.stderr)
        return False


def progress_bar(items: Iterable[Any] | None = None, shown: bool = True, **options: Any) -> tqdm:
    """A `tqdm` with these options. One that does not set `leave=False` is of a long job."""
    if shown and not sys.stderr.isatty() and options.get("leave", True):
        rare = dict.fromkeys(("mininterval", "maxinterval"), _SECONDS_BETWEEN_LINES)
        return _Lines(items, bar_format=_LINE, leave=False, **options | rare)
    return tqdm(items, disable=None if shown else True, **options)
