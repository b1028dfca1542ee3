"""The grains of an image under a study: each voxel's grain, and each grain's orientation."""

from collections.abc import Collection
from typing import Any

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.image import Grains, Image
from tqc_jax.messages import listed
from tqc_jax.study import Study

_GRAIN_KEYS = ("orientations", "euler_axes", "grains", "texture")


def has_crystal(study: Study) -> bool:
    """Whether a phase is a crystal. Without one, keys that describe grains are refused."""
    if study.has_grains:
        return True
    if given := [key for key in _GRAIN_KEYS if getattr(study.microstructure, key)]:
        raise InputError(
            f"study {study.name} has microstructure.{given[0]}, but no phase has [phase.crystal]"
        )
    return False


def unoriented(source: str, study: Study) -> InputError:
    """The refusal of a crystal that has no orientations."""
    name = next(phase.name for phase in study.phase if phase.lattice)
    return InputError(
        f"phase {name} is a crystal, but {source} has no orientations; name a table or a DAMASK "
        "material.yaml as microstructure.orientations, or give a DREAM.3D or EBSD file"
    )


def labels_are_grains(image: Image, study: Study) -> bool:
    """Whether the labels number grains. Otherwise they stand for phases."""
    if image.grains:
        return image.grain_labels and has_crystal(study)
    return bool(study.microstructure.orientations)


def table_phases(study: Study) -> dict[int, int]:
    """Grain → phase index by the orientation table; empty if it has no phases.

    A phase is given by name. Numbers go to as many phases in ascending order.
    """
    rows = study.microstructure.orientations or ()
    given = {row[0]: row[-1] for row in rows if len(row) != 4}
    index = _phase_indices(set(given.values()), study) if given else {}
    return {label: index[phase] for label, phase in given.items()}


def _phase_indices(given: Collection[Any], study: Study) -> dict[Any, int]:
    names = [phase.name.casefold() for phase in study.phase]
    strays = sorted(str(phase) for phase in given if str(phase).casefold() not in names)
    if not strays:
        return {phase: names.index(str(phase).casefold()) for phase in given}
    if len(given) == len(names) and (len(names) == 1 or all(isinstance(p, int) for p in given)):
        return {phase: i for i, phase in enumerate(sorted(given))}
    raise InputError(
        f"microstructure.orientations has the phase {strays[0]}, but those of study {study.name} "
        f"are {listed([phase.name for phase in study.phase])}; name them alike"
    )


def orient(
    image: Image, phase: np.ndarray, study: Study
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each voxel's grain, int32 (x, y, z); and each grain's g (grain, 3, 3) and number.

    Only grains of crystals count, in ascending order of number. Other voxels get grain 0.
    """
    from tqc_jax.images.orientations import from_euler

    own = image.grains() if image.grains else Grains(image.labels, None)
    is_crystal = np.take([p.lattice is not None for p in study.phase], phase)
    grain = np.zeros(phase.shape, np.int32)
    numbers, grain[is_crystal] = np.unique(own.numbers[is_crystal], return_inverse=True)
    if rows := study.microstructure.orientations:
        if not own.numbered:
            raise InputError(
                f"{image.source} has an orientation for each voxel, and no grains to which "
                "microstructure.orientations could apply; leave that key out"
            )
        _check_phases(image.source, own.numbers, phase, study)
        table = {row[0]: row[1:4] for row in rows if len(row) > 2}
        angles = np.array([table.get(n, (np.nan,) * 3) for n in numbers.tolist()])
    elif own.euler_deg is not None:
        angles = own.euler_deg[numbers]
    else:
        raise unoriented(image.source, study)
    if not numbers.size:
        return grain, np.eye(3)[None], np.zeros(1, int)
    if (lacking := numbers[~np.isfinite(angles).all(1)]).size:
        place = "microstructure.orientations" if rows else "that file"
        raise InputError(
            f"grain {listed(lacking.tolist())} of {image.source} has no orientation in {place}"
        )
    return grain, from_euler(angles) @ study.microstructure.euler_frame, numbers.astype(int)


def _check_phases(source: str, numbers: np.ndarray, phase: np.ndarray, study: Study) -> None:
    """Refuse a grain whose phase in the table is not the one that its label has."""
    tabled = table_phases(study)
    for index, own in enumerate(study.phase if tabled else ()):
        for number in np.unique(numbers[phase == index]).tolist():
            if tabled.get(number, index) != index:
                raise InputError(
                    f"grain {number} of {source} is {own.name} by its label, but "
                    f"{study.phase[tabled[number]].name} by microstructure.orientations"
                )
