"""TIFF stacks: pages are z, rows are y and columns are x."""

import contextlib
import logging
import logging.handlers
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from tqc_jax.errors import InputError
from tqc_jax.images.formats import UNITS_MM, choose_array, in_mm
from tqc_jax.images.image import Image, Size, check_size


def read(path: Path, array: str | None) -> Image:
    with _raising(), tifffile.TiffFile(path) as file:
        series = list(file.series)
        # A stack that was written page by page has a series for each.
        one_stack = all(s.axes.strip("S") == "YX" and s.shape == series[0].shape for s in series)
        name = None
        if not one_stack and len(series) > 1:
            name = choose_array([f"series{i}" for i in range(len(series))], array)
            series = [series[int(name.removeprefix("series"))]]
        axes, shape = series[0].axes, series[0].shape
        lengths = [n for axis, n in zip(axes, shape, strict=True) if axis != "S"]
        if sum(n > 1 for n in lengths) > 3:
            raise InputError(f"the axes are {axes}: save one channel at one time")
        check_size([*lengths[::-1], len(series)] if series[1:] else lengths[::-1])
        values = np.stack([s.asarray() for s in series]) if series[1:] else series[0].asarray()
        size, unit = _calibration(file)
        # Unless told otherwise, tifffile marks a stack with 3 or 4 pages or columns as a colour
        # picture. A true one is stored pixel by pixel, and is not nearly black.
        mismarked = file.is_shaped and values.ndim == 3 and (axes == "SYX" or values.max() < 32)
    names: dict[int, str] = {}
    if "S" in axes and not mismarked:
        values, names = _colour_labels(np.moveaxis(values, axes.index("S") - len(axes), 0))
    return Image(values.squeeze().T if values.ndim > 3 else values.T, size, unit, name, names)


def _colour_labels(samples: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """A grey is its own label and a colour is the number 0xRRGGBB. Alpha is ignored."""
    if len(samples) < 3 or (samples[1:3] == samples[0]).all():
        return samples[0], {}
    if samples.dtype != np.uint8:
        raise InputError("colours must have 8 bits a channel; or save one label per pixel")
    labels = samples[0].astype(np.int32) << 16 | samples[1].astype(np.int32) << 8 | samples[2]
    return labels, {label: f"#{label:06x}" for label in np.unique(labels).tolist()}


def _calibration(file: tifffile.TiffFile) -> tuple[Size | None, str | None]:
    """OME's or ImageJ's voxel size in mm, and its unit. Plain TIFF has only a print resolution."""
    if file.ome_metadata:
        pixels = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")[0].attrib
        if "PhysicalSizeX" not in pixels:
            return None, None
        keys = [f"PhysicalSize{a if f'PhysicalSize{a}' in pixels else 'X'}" for a in "XYZ"]
        x, y, z = (float(pixels[k]) * UNITS_MM[pixels.get(f"{k}Unit", "µm")] for k in keys)
        return in_mm((x, y, z), "mm"), pixels.get("PhysicalSizeXUnit", "µm")
    if not (imagej := file.imagej_metadata):
        return None, None
    unit = str(imagej.get("unit")).replace("\\u00B5", "µ").replace("\\u00C5", "Å")
    x, y = (1 / (pixels or 1) for pixels in file.pages.first.resolution)
    edges = (x, y, imagej.get("spacing", 1.0))  # ImageJ leaves out a spacing of 1
    if unit not in UNITS_MM:
        return (None if edges == (1, 1, 1) else in_mm(edges, None)), None
    if unit == "inch" and "spacing" not in imagej:  # a scanner's dots per inch, which ImageJ kept
        return None, None
    return in_mm(edges, unit), unit


@contextlib.contextmanager
def _raising() -> Iterator[None]:
    """Raise what tifffile only logs: it returns the pages that a truncated file still has."""
    log, handler = tifffile.logger(), logging.handlers.BufferingHandler(capacity=2**30)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
    for record in handler.buffer:
        if record.levelno >= logging.ERROR or "series" in record.getMessage():
            raise OSError(record.getMessage().split("> ", 1)[-1])
