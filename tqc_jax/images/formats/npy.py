"""NumPy's .npy, indexed [x, y, z]."""

from pathlib import Path

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from tqc_jax.images.image import Image, check_size


def read(path: Path, array: str | None) -> Image:
    with path.open("rb") as file:
        read_header = read_array_header_1_0 if read_magic(file)[0] == 1 else read_array_header_2_0
        check_size(read_header(file)[0])
        file.seek(0)
        return Image(np.load(file), indexed=True)
