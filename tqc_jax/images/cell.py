"""An image under a study: the phase of each voxel, and the voxel's size."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.grains import has_crystal, labels_are_grains, orient, table_phases, unoriented
from tqc_jax.images.image import NOT_INDEXED, Image, Size, check_segmented, count_labels
from tqc_jax.images.reader import ImageLike, as_image
from tqc_jax.messages import by, listed
from tqc_jax.study import MAX_PHASES, Study, voxel_size

# A voxel's corners, in the order of Abaqus and VTK.
HEXAHEDRON = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]

_NO_PHASE = MAX_PHASES


class Cell(NamedTuple):
    """What the solver and the surrogates take."""

    phase: np.ndarray  # uint8 (x, y, z): indices into study.phase
    voxel_size_mm: Size
    label_map: Mapping[int, int] = {}  # image label → phase index, if it came from an image
    files: tuple[Path, ...] = ()  # those its image was read from
    grain: np.ndarray | None = None  # int32 (x, y, z): indices into `orientations`, with crystals
    orientations: np.ndarray | None = None  # (grain, 3, 3): g, with v_crystal = g·v_sample
    grain_numbers: np.ndarray | None = None  # (grain,): each one's label, or number in its file


def to_cell(image: ImageLike | Cell, study: Study) -> Cell:
    """Give each label of an image its phase, and each grain its orientation. A `Cell` passes.

    The phases' `labels` decide, or else the orientation table. Without them, labels go to as many
    phases in ascending order, unless the file names each after a phase. An array or .npy file may
    also hold only some of 0 … n−1, which keep their meaning.
    """
    crystal = has_crystal(study)
    if isinstance(image, Cell):
        if crystal and (image.grain is None or image.orientations is None):
            raise unoriented("this cell", study)
        return image
    image = as_image(image)
    if crystal and not (image.grains or study.microstructure.orientations):
        raise unoriented(image.source, study)
    labels, count = image.labels, len(study.phase)
    plain = image.indexed and not (crystal or image.file_labels) and labels.dtype == np.uint8
    if plain and not study.phase[0].labels and labels.max() < count:  # needs no count of labels
        label_map, phase = {i: i for i in range(count)}, np.array(labels, order="C")
    else:
        label_map = stated_labels(study) or default_labels(image, count_labels(labels), study)
        phase = phases_of(image, label_map)
    if is_empty(phase, study):
        raise InputError(f"{image.source} holds nothing but void")
    grains = orient(image, phase, study) if crystal else ()
    return Cell(phase, voxel_size_mm(image, study), label_map, image.files, *grains)


def stated_labels(study: Study) -> dict[int, int]:
    """Label → phase index as the study lists them; empty if it does not."""
    return {label: i for i, phase in enumerate(study.phase) for label in phase.labels or ()}


def labels_of(phase: np.ndarray, study: Study) -> np.ndarray:
    """An image of phase indices: each phase's first label, or else the index itself."""
    labels = [own.labels[0] for own in study.phase if own.labels]
    return np.array(labels)[phase] if labels else phase


def default_labels(image: Image, present: Collection[int], study: Study) -> dict[int, int]:
    """Label → phase index for a study that lists no labels, given those that are present."""
    # A label keeps the meaning that it has in the whole file, though a crop may have lost others.
    found, count = sorted(image.file_labels or present), len(study.phase)
    if are_grains := labels_are_grains(image, study):
        if tabled := table_phases(study):
            if strays := sorted(set(present) - tabled.keys()):
                raise InputError(
                    f"label {listed(strays)} of {image.source} has no row in "
                    "microstructure.orientations; what is no crystal needs a phase and no angles"
                )
            return tabled
        if count == 1:
            return dict.fromkeys(found, 0)
    namesakes = {phase.name.casefold(): i for i, phase in enumerate(study.phase)}
    names = {label: image.names.get(label, "").casefold() for label in found}
    if image.names and set(names.values()) <= namesakes.keys():
        return {label: namesakes[name] for label, name in names.items()}
    if failed := [label for label in found if names[label] == NOT_INDEXED]:
        raise InputError(
            f"label {failed[0]} of {image.source} marks points that were not indexed; give each "
            "[[phase]] its `labels = [...]`, with that one among those of the phase that takes them"
        )
    if len(found) == count:
        return dict(zip(found, range(count), strict=True))
    if image.indexed and min(present) >= 0 and max(present) < count:
        return {i: i for i in range(count)}
    if are_grains:
        raise InputError(
            f"the labels of {image.source} are grains, and study {study.name} has {count} phases; "
            "give the orientation table a `phase` column, or each [[phase]] its `labels = [...]`"
        )
    check_segmented(image, len(found))
    strays = [label for label in found if not 0 <= label < count]
    cause = f"label {strays[0]} has no phase: " if image.indexed else ""
    whole = " before cropping or binning" if len(found) > len(present) else ""
    may_be_grey = len(found) > 16 and not image.names
    advice = ", or, if the image is greyscale, segment it first" if may_be_grey else ""
    raise InputError(
        f"{cause}{image.source} has {len(found)} label{'s' * (len(found) > 1)} ({listed(found)})"
        f"{whole} and study {study.name} has {count} phase{'s' * (count > 1)}; "
        f"give each [[phase]] its `labels = [...]`{advice}"
    )


def phases_of(image: Image, label_map: dict[int, int]) -> np.ndarray:
    """The phase index of each voxel, uint8 (x, y, z)."""
    known = np.array(sorted(label_map))
    indices = np.array([label_map[label] for label in known.tolist()], np.uint8)

    def look_up(labels: np.ndarray) -> np.ndarray:
        at = np.searchsorted(known, labels).clip(max=len(known) - 1)
        return np.where(known[at] == labels, indices[at], _NO_PHASE)

    labels = np.ascontiguousarray(image.labels)
    phase = look_up(np.arange(256)).take(labels) if labels.dtype == np.uint8 else look_up(labels)
    if phase.max() == _NO_PHASE:
        check_segmented(image, len(count_labels(labels)))
        strays = np.unique(labels[phase == _NO_PHASE]).tolist()
        raise InputError(
            f"label {listed(strays)} of {image.source} has no phase; "
            f"the phases' `labels` are {listed(known.tolist())}"
        )
    return phase


def is_empty(phase: np.ndarray, study: Study) -> bool:
    """Whether every voxel is void."""
    void = [p.void for p in study.phase]
    return void[phase.flat[0]] and bool(np.take(void, phase).all())


def voxel_size_mm(image: Image, study: Study) -> Size:
    """The study's size, else the file's, else 1 mm. All three are sizes before binning."""
    stated, own = study.microstructure.voxel_size_mm, image.voxel_size_mm
    if own and not stated:
        return own
    (x, y, z), (a, b, c) = voxel_size(study), image.binning
    size = (x * a, y * b, z * c)
    if own:
        # The thickness of a slice changes no strain, and is often a mere default.
        ratios = [s / o for s, o, n in zip(size, own, image.labels.shape, strict=True) if n > 1]
        if ratios and max(ratios) > 1.001 * min(ratios):
            raise InputError(
                f"the voxels of {image.source} measure {by(own)}, and those of study "
                f"{study.name} {by(size)}: the proportions of voxel_size_mm contradict the file's"
            )
    return size
