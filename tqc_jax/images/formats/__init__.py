"""One module per file format, each with `read(path, array) -> Image`."""

from collections.abc import Sequence

from tqc_jax.errors import InputError
from tqc_jax.images.image import Size
from tqc_jax.messages import listed

# The names under which DREAM.3D, DAMASK, Neper and FANS store labels; phases go before grains.
_CONVENTIONAL = ("phases", "phase", "material", "materialid", "ms", "labels", "label")

UNITS_MM = {
    "Å": 1e-7,
    "nm": 1e-6,
    **dict.fromkeys(["µm", "μm", "um", "micron", "microns", "micrometer"], 1e-3),
    "mm": 1.0,
    "cm": 10.0,
    **dict.fromkeys(["inch", "in"], 25.4),
    **dict.fromkeys(["m", "meter"], 1e3),
}


def in_mm(edges: Sequence[float], unit: str | None) -> Size:
    """A voxel size in mm, without the conversion's round-off. No unit is taken as mm."""
    x, y, z = (float(f"{edge * UNITS_MM[unit or 'mm']:.12g}") for edge in edges)
    return x, y, z


def choose_array(names: Sequence[str], wanted: str | None) -> str:
    """The array that the user wants, the only one, or the only one with a conventional name.

    Names may be paths, of which the last parts are enough.
    """

    def ending_in(tail: str) -> list[str]:
        exact = [name for name in names if name.strip("/") == tail.strip("/")]
        return exact or [n for n in names if f"/{n}".lower().endswith(f"/{tail.lower()}")]

    if not names:
        raise InputError("the file holds no array with one number per voxel")
    if wanted is None:
        found = next(filter(None, map(ending_in, _CONVENTIONAL)), list(names))
    elif not (found := ending_in(wanted)):
        raise InputError(f"there is no array {wanted}; the file has {listed(names, 30)}")
    if len(found) > 1:
        raise InputError(f"several arrays could be the image; --array picks: {listed(found, 30)}")
    return found[0]
