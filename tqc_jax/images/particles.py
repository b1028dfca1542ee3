"""Random periodic packings: equiaxed particles in a matrix, in place of DREAM.3D's."""

import math

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.study import Study, voxel_size
from tqc_jax.study.microstructure import Microstructure

# Without a `particles` range, larger grids keep the paper's greatest number per volume.
_PAPER_PARTICLES, _PAPER_VOXELS = 15, 26**3
_LOG_DIAMETER_DEVIATION = 0.35
_AXIS_RATIO_BETA = (15.5, 1.5)
_PACKINGS = 5
_POSITIONS = 300
_NEIGHBOURS = np.indices((3, 3, 3)).reshape(3, -1).T - 1


def draw_particles(study: Study, seed: int, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's phase index, uint8 (x, y, z), and its particle, counted from 1.

    The first phase is the matrix, and each particle is of one of the others. The particles' share
    of the volume is uniform over `microstructure.fraction`, to the voxel.
    """
    settings = study.microstructure
    random = np.random.default_rng([seed, index, 0])
    counts, sizes = _limits(study)
    voxels = round(random.uniform(*settings.fraction) * math.prod(settings.shape))
    if not _has_particles(study):
        return np.zeros(settings.shape, np.uint8), np.zeros(settings.shape, np.int32)
    voxels = max(voxels, counts[0] * sizes[0])
    fewest = max(counts[0], math.ceil(voxels / sizes[1]))
    most = max(fewest, min(counts[1], voxels // sizes[0]))
    for _ in range(_PACKINGS):
        volumes = _volumes(random, voxels, int(random.integers(fewest, most + 1)), sizes)
        if packed := _pack(random, study, volumes):
            return packed
    raise InputError(
        f"particles cannot be packed to a fraction of {voxels / math.prod(settings.shape):.3f} "
        "without overlap; lower microstructure.fraction, or widen its diameter_voxels"
    )


def draw_tqc(study: Study, seed: int, index: int) -> float:
    """β1 of sample `index`, uniform over the study's range."""
    return float(np.random.default_rng([seed, index, 1]).uniform(*study.heat.tqc))


def check_packing(study: Study) -> None:
    """Raise `InputError` if the study's densest microstructures cannot be generated."""
    if _has_particles(study):
        _limits(study)
        densest = study.replace(microstructure={"fraction": study.microstructure.fraction[1]})
        draw_particles(densest, 0, 0)


def _has_particles(study: Study) -> bool:
    """The default fraction asks for none where a polycrystal is the only phase."""
    fraction = study.microstructure.fraction
    alone = len(study.phase) == 1 and study.phase[0].lattice
    return fraction[1] > 0 and not (alone and fraction == Microstructure().fraction)


def _limits(study: Study) -> tuple[tuple[int, int], tuple[int, int]]:
    """The ranges of the particles' number and of one particle's voxels."""
    settings = study.microstructure
    total = math.prod(settings.shape)
    counts = settings.particles or (
        1,
        _PAPER_PARTICLES * max(total, _PAPER_VOXELS) // _PAPER_VOXELS,
    )
    least, greatest = (math.pi / 6 * diameter**3 for diameter in settings.diameter_voxels)
    sizes = math.ceil(least), max(math.ceil(least), math.floor(greatest))
    wanted = round(settings.fraction[1] * total)
    if _has_particles(study) and len(study.phase) < 2:
        raise InputError(
            "generated microstructures need two phases or more: a matrix and particles"
        )
    if _has_particles(study) and not counts[0] * sizes[0] <= wanted <= counts[1] * sizes[1]:
        raise InputError(
            f"a fraction of {settings.fraction[1]:g} is {wanted} voxels of this grid, which cannot "
            f"be packed as {counts[0]}–{counts[1]} particles of {sizes[0]}–{sizes[1]} voxels; "
            "change microstructure.shape, fraction, particles or diameter_voxels"
        )
    return counts, sizes


def _volumes(
    random: np.random.Generator, voxels: int, count: int, sizes: tuple[int, int]
) -> np.ndarray:
    """Log-normal particle volumes, largest first, scaled and clipped to add up to `voxels`."""
    weights = np.sort(random.lognormal(0, 3 * _LOG_DIAMETER_DEVIATION, count))[::-1]
    # The clipped sum is piecewise linear in the scale, with a kink where a particle meets a limit.
    kinks = np.sort(np.concatenate([size / weights for size in sizes]))
    scale = np.interp(voxels, [np.clip(kink * weights, *sizes).sum() for kink in kinks], kinks)
    running = np.clip(scale * weights, *sizes).cumsum().round().astype(int)
    return np.diff(running, prepend=0)


def _ellipsoid(random: np.random.Generator, study: Study, voxels: int) -> np.ndarray:
    """The offsets (voxel, 3) of a randomly turned ellipsoid of exactly so many voxels."""
    shape = np.array(study.microstructure.shape)
    edges = np.array(voxel_size(study))
    # A box around the particle. Where the grid is thinner than that, the particle spreads out.
    width = edges.min()
    while (box := np.minimum(np.ceil(width / edges), shape)).prod() < 4 * voxels:
        if (box == shape).all():
            break
        width *= 1.1
    offsets = np.indices(box.astype(int)).reshape(3, -1).T
    rotation = np.linalg.qr(random.normal(size=(3, 3)))[0]
    semi_axes = np.array([1, *random.beta(*_AXIS_RATIO_BETA, 2)])
    centre = (box - 1) / 2 + random.uniform(-0.5, 0.5, 3)
    scaled = (offsets - centre) @ (edges[:, None] * rotation / semi_axes)
    return offsets[np.argpartition(np.einsum("vi,vi->v", scaled, scaled), voxels - 1)[:voxels]]


def _pack(
    random: np.random.Generator, study: Study, volumes: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Add particles at random free places, apart if they can be. None if one finds no room."""
    shape = study.microstructure.shape
    phase = np.zeros(math.prod(shape), np.uint8)
    particle, near = np.zeros(phase.shape, np.int32), np.zeros(phase.shape, bool)

    def indices(offsets: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(offsets.T), shape, mode="wrap")

    for number, volume in enumerate(volumes, start=1):
        body = _ellipsoid(random, study, volume)
        places = random.integers(shape, size=(_POSITIONS, 3))
        free = (
            at for taken in (near, phase) for at in places if not taken[indices(body + at)].any()
        )
        if (place := next(free, None)) is None:
            return None
        phase[indices(body + place)] = random.integers(1, len(study.phase))
        particle[indices(body + place)] = number
        near[indices((body + place)[:, None] + _NEIGHBOURS)] = True
    return phase.reshape(shape), particle.reshape(shape)
