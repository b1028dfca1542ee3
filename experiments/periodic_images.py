"""Images that the paper's generator does not make, to try the model `periodic` on."""

import numpy as np
from scipy.ndimage import gaussian_filter

import tqc_jax

SIDE = 26


def unfamiliar_images(seed: int) -> dict[str, np.ndarray]:
    """Grids (x, y, z) of 0 for soft and 1 for hard, by name."""
    random = np.random.default_rng(seed)
    study = tqc_jax.load_study("paper")
    x, y, z = np.indices((SIDE,) * 3) - 12.5

    def particles(**changes: object) -> np.ndarray:
        return tqc_jax.generate(study.replace(microstructure={"fraction": 0.1} | changes), seed)

    def blobs(fraction: float, width: float) -> np.ndarray:
        field = gaussian_filter(random.normal(size=x.shape), width, mode="wrap")
        return field < np.quantile(field, fraction)

    def boxes(count: int, *sides: int) -> np.ndarray:
        box = np.pad(np.ones(sides, bool), [(0, SIDE - side) for side in sides])
        places = random.integers(SIDE, size=(count, 3))
        return np.any([np.roll(box, place, (0, 1, 2)) for place in places], 0)

    images = {
        "40 % hard": blobs(0.4, 2),
        "20 % hard, particles": particles(fraction=0.2),
        "16 % hard, particles": particles(fraction=0.16),
        "hard matrix, soft particles": 1 - particles(),
        "hard, with one soft voxel": ~boxes(1, 1, 1, 1),
        "long fibres along the load": boxes(6, SIDE, 3, 3),
        "one thin fibre along the load": boxes(1, SIDE, 1, 1),
        "long fibres across the load": boxes(6, 3, SIDE, 3),
        "one fibre at 45°": ((x - y + 1) % SIDE < 3) & (abs(z) < 2),
        "short fibres along the load": boxes(8, 10, 2, 2),
        "laminate along the load": boxes(1, SIDE, 3, SIDE),
        "laminate across the load": boxes(1, 3, SIDE, SIDE),
        "laminate at 45°": (x + y) % SIDE < 3,
        "platelets across the load": boxes(6, 1, 8, 8),
        "voxel noise, 10 %": random.random(x.shape) < 0.1,
        "voxel noise, 1 %": random.random(x.shape) < 0.01,
        "voxel noise, 0.1 %": random.random(x.shape) < 0.001,
        "particles with 0.2 % noise": particles() ^ (random.random(x.shape) < 0.002),
        "one hard voxel": boxes(1, 1, 1, 1),
        "cubes": boxes(6, 6, 6, 6),
        "irregular blobs": blobs(0.08, 2),
        "hollow sphere": abs(np.sqrt(x**2 + y**2 + z**2) - 8) < 1,
        "one large sphere": x**2 + y**2 + z**2 < 8**2,
        "60 small particles": particles(particles=60, diameter_voxels=(2, 6)),
        "particles on a 12³ grid": particles(shape=12),
        "particles on a 40×30×20 grid": particles(shape=(40, 30, 20)),
        "particles on a 48³ grid": particles(shape=48),
        "a slice of particles": particles(shape=(SIDE, SIDE, 1), diameter_voxels=(2, 5)),
    }
    return {name: image.astype(np.uint8) for name, image in images.items()}
