"""What the figures of runs and of the report share."""

import io
from contextlib import AbstractContextManager
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH_IN = 9.0
BLUE, ORANGE, GREY = "#0b6aa8", "#d9640a", "#6b7280"

_RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": True,
    "axes.formatter.limits": (-3, 5),
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.05,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "text.usetex": False,
}


def styled() -> AbstractContextManager[None]:
    """The context in which to make and save figures."""
    return rc_context(_RC)


def panels(count: int, columns: int, height_in: float) -> tuple[Figure, list[Axes]]:
    """A figure of `count` equal panels, in rows of at most `columns` that fill the page's width."""
    rows, used = -(-count // columns), min(count, columns)
    figure = Figure((WIDTH_IN * used / columns, height_in * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, used, 1 + index) for index in range(count)]


def plain(text: str) -> str:
    """A user's text as a label: Matplotlib would read what stands between two $ as maths."""
    return text.replace("$", r"\$")


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=200)
    return content.getvalue()
