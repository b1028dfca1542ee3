"""Many images, or the subvolumes of scans, as the samples of one dataset."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.files.inputs import recording
from tqc_jax.files.text import beside, naming, read_lines
from tqc_jax.images.cell import (
    Cell,
    default_labels,
    is_empty,
    phases_of,
    stated_labels,
    voxel_size_mm,
)
from tqc_jax.images.formats.slices import files_in
from tqc_jax.images.grains import has_crystal, labels_are_grains, orient, unoriented
from tqc_jax.images.image import Grains, Image, count_labels, moved
from tqc_jax.images.preparation import cropped, mirrored
from tqc_jax.images.reader import FORMATS, RAW, ImageLike, as_image, read_image
from tqc_jax.images.subvolumes import Window, blocks_of
from tqc_jax.messages import by
from tqc_jax.study import Study, voxel_size
from tqc_jax.study.file import load_study

_LISTS = (".txt", ".lst", ".list", ".csv", "")
# Beside other images, these are previews or the data of a header.
_COMPANIONS = (".png", ".bmp", *RAW)


class _Sample(NamedTuple):
    image: int
    window: Window
    source: str
    group: int


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """Samples that are read on demand, fastest in ascending order."""

    study: Study  # with shape, voxel_size_mm and every phase's labels set
    _samples: Sequence[_Sample]
    _load: Callable[[int], Image]
    files: tuple[Path, ...] = ()  # those the images were read from

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> np.ndarray:
        """Phase indices, uint8 (x, y, z)."""
        return self.cell(index).phase

    def cell(self, index: int) -> Cell:
        """A sample as the solver takes it: with crystals, also its grains."""
        sample = self._samples[index]
        return _cell(self._load(sample.image), sample.window, self.study)

    @property
    def sources(self) -> list[str]:
        """Each sample's file and subvolume."""
        return [sample.source for sample in self._samples]

    @property
    def groups(self) -> np.ndarray:
        """Each sample's group. Samples that overlap or are identical share one."""
        return np.array([sample.group for sample in self._samples])


def image_set(
    images: ImageLike | Iterable[ImageLike],
    study: Study | str | Path,
    *,
    read: Callable[[str], Image] = read_image,
    subvolume: int | Sequence[int] | None = None,
    stride: int | Sequence[int] | None = None,
) -> ImageSet:
    """Samples from arrays, image files, folders of them, or text files that list them.

    `subvolume` cuts each image into boxes of that many voxels, `stride` apart (by default, side
    by side); a mirrored image is cut first and mirrored box by box. Boxes of nothing but void are
    left out. Appending images changes no earlier sample's position or group.
    """
    if stride is not None and subvolume is None:
        raise InputError("a stride needs a subvolume size")
    study = load_study(study)
    crystal = has_crystal(study)
    with recording() as files:
        items = list(_expand(images))
    if not items:
        raise InputError("no images were given")

    @functools.lru_cache(maxsize=1)
    def load(index: int) -> Image:
        item = items[index]
        if isinstance(item, Path):
            item = read(str(item))
        elif not isinstance(item, Image):
            item = as_image(item)._replace(source=f"array {index}")
        if crystal and item.grains:  # read once for all its subvolumes
            return item._replace(grains=functools.partial(Grains, *item.grains()))
        return item

    def blocks(image: Image) -> list[list[Window]]:
        return [[()]] if subvolume is None else blocks_of(image, subvolume, stride or subvolume)

    study = _common_study(map(load, range(len(items))), study, whole=subvolume is None)
    samples: list[_Sample] = []
    group_of_block: dict[tuple[bytes, ...], int] = {}
    group_of_box: dict[bytes, int] = {}
    for index in range(len(items)):
        image = load(index)
        files += image.files
        for block in blocks(image):
            boxes = []
            for window in block:
                cell = _cell(image, window, study)
                if not is_empty(cell.phase, study):
                    boxes.append((window, _digest(cell)))
                elif not window:
                    raise InputError(f"{image.source} holds nothing but void")
            group = group_of_block.setdefault(tuple(d for _, d in boxes), len(group_of_block))
            samples += [
                _Sample(index, window, _source(image, window), group)
                for window, digest in boxes
                # A copy of another group's box is left out, or it could land in two splits.
                if group_of_box.setdefault(digest, group) == group
            ]
    if not samples:
        raise InputError("the subvolumes hold nothing but void")
    study = study.replace(microstructure={"shape": cell.phase.shape})
    return ImageSet(study, samples, load, tuple(files))


def _expand(images: ImageLike | Iterable[ImageLike]) -> Iterator[ImageLike]:
    if isinstance(images, str | Path):
        yield from _files(Path(images))
    elif isinstance(images, Image) or (isinstance(images, np.ndarray) and images.ndim <= 3):
        yield images
    elif not isinstance(images, Iterable):
        raise InputError(f"images are arrays or paths, not a {type(images).__name__}")
    else:
        for item in images:
            yield from _expand(item) if isinstance(item, str | Path) else [item]


def _files(path: Path) -> list[Path]:
    """The images of a folder, with 2 before 10; those of a list, one a line; or the file itself."""
    if path.is_dir():
        found = files_in(path, set(FORMATS) - set(_COMPANIONS)) or files_in(path, _COMPANIONS)
    elif path.suffix.lower() in _LISTS:
        with naming(path):
            lines = [line.strip().strip('"') for line in read_lines(path)]
        found = [beside(path, line) for line in lines if line and line[0] != "#"]
        if missing := [file for file in found if not file.exists()]:
            raise InputError(f"{path} lists {missing[0]}, which is no file; give one path a line")
    else:
        return [path]
    if not found:
        raise InputError(f"{path} holds no images ({', '.join(FORMATS)})")
    return found


def _common_study(images: Iterable[Image], study: Study, whole: bool) -> Study:
    """The study with the images' one voxel size and one label map, or the image that differs."""
    images = iter(images)
    first = next(images)
    if has_crystal(study) and not (first.grains or study.microstructure.orientations):
        raise unoriented(first.source, study)
    size = voxel_size_mm(first, study)
    label_map = stated_labels(study)
    present: set[int] = set()
    in_files: set[int] = set()
    names: dict[int, str] = {}
    indexed = True
    for image in itertools.chain([first], images):
        # Even a cut must not mix slices with volumes.
        shapes = {tuple(n if whole else n > 1 for n in i.labels.shape) for i in (image, first)}
        if len(shapes) > 1:
            raise InputError(
                f"mixed shapes: {image.source} has {by(image.labels.shape)} voxels, "
                f"but {first.source} has {by(first.labels.shape)}"
            )
        own, usual = (i.voxel_size_mm or voxel_size_mm(i, study) for i in (image, first))
        if not np.allclose(own, usual, rtol=1e-5, atol=0):
            raise InputError(
                f"mixed spacings: {image.source} has voxels of {by(own)} mm, "
                f"but {first.source} has {by(usual)} mm"
            )
        for label in (counts := count_labels(image.labels)).keys() & image.names.keys():
            if names.setdefault(label, image.names[label]) != image.names[label]:
                raise InputError(
                    f"label {label} is {image.names[label]} in {image.source}, "
                    f"but {names[label]} in an earlier image"
                )
        present.update(counts)
        in_files.update(image.file_labels or counts)
        indexed &= image.indexed
        if not (label_map or labels_are_grains(image, study)) and len(present) > len(study.phase):
            break  # so that the message names this image
    if not label_map:
        source = image.source if image is first else f"the set of images up to {image.source}"
        merged = image._replace(names=names, source=source, indexed=indexed)
        label_map = default_labels(merged._replace(file_labels=tuple(in_files)), present, study)
    unused = itertools.count(max(label_map) + 1)
    phases = [
        phase.model_dump()
        | {"labels": [label for label, at in label_map.items() if at == index] or [next(unused)]}
        for index, phase in enumerate(study.phase)
    ]
    return study.replace(microstructure={"voxel_size_mm": size}, phase=phases)


def _cell(image: Image, window: Window, study: Study) -> Cell:
    if window:
        # Boxes cut from the mirrored scan would be reflections of one another, and not periodic.
        image = cropped(image, window)
        image = moved(image, mirrored) if image.mirrored else image
    label_map = stated_labels(study)
    phase = phases_of(image, label_map)
    grains = orient(image, phase, study) if has_crystal(study) else ()
    return Cell(phase, voxel_size(study), label_map, image.files, *grains)


def _digest(cell: Cell) -> bytes:
    digest = hashlib.sha256(cell.phase.data)
    if cell.grain is not None and cell.orientations is not None:
        digest.update(cell.grain.tobytes() + cell.orientations.tobytes())
    return digest.digest()


def _source(image: Image, window: Window) -> str:
    ranges = ",".join(f"{along.start}:{along.stop}" for along in window)
    return f"{image.source}[{ranges}]" if window else image.source
