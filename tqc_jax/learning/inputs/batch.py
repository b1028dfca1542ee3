"""What a surrogate takes: cells of one grid, each with its β1 and its values of `[vary]`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from tqc_jax.dataset.samples import Samples
from tqc_jax.images import Cell
from tqc_jax.simulation import heat, resources
from tqc_jax.study import Study, voxel_size

_PART_VOXELS = 2**21


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    study: Study
    phase: np.ndarray  # (image, x, y, z)
    voxel_size_mm: Sequence[float]
    tqc: np.ndarray  # (image,): β1
    parameters: np.ndarray  # (image, parameter), in the order of `study.vary`
    grain: np.ndarray | None = None  # (image, x, y, z), with crystals
    orientations: Sequence[np.ndarray] = ()  # (grain, 3, 3) for each image, with crystals

    def __post_init__(self) -> None:
        resources.check_process()  # Every model's computation starts from a batch.

    @classmethod
    def of(cls, samples: Samples) -> "Batch":
        """Read some samples."""
        grains: list[Any] = [samples.grain, samples.orientations]
        grains = [] if samples.grain is None else [np.asarray(array) for array in grains]
        given = np.asarray(samples.phase), voxel_size(samples.study), samples.tqc
        return cls(samples.study, *given, samples.parameters, *grains)

    @classmethod
    def of_cells(
        cls, study: Study, cells: Sequence[Cell], tqc: Any, parameters: Any = None
    ) -> "Batch":
        """Cells of one grid. The parameters are by default the study's own."""
        values = study.varied_values if parameters is None else parameters
        batch = cls(
            study,
            np.stack([cell.phase for cell in cells]),
            cells[0].voxel_size_mm,
            np.broadcast_to(tqc, len(cells)),
            np.broadcast_to(values, (len(cells), len(study.vary))),
        )
        if not study.has_grains:
            return batch
        grain, orientations = zip(*((c.grain, c.orientations) for c in cells), strict=True)
        return dataclasses.replace(batch, grain=np.stack(grain), orientations=orientations)

    def __len__(self) -> int:
        return len(self.phase)

    def __getitem__(self, rows: np.ndarray) -> "Batch":
        grains: tuple[Any, ...] = ()
        if self.grain is not None:
            grains = self.grain[rows], [self.orientations[row] for row in rows]
        given = self.phase[rows], self.voxel_size_mm, self.tqc[rows], self.parameters[rows]
        return Batch(self.study, *given, *grains)

    @functools.cached_property
    def fractions(self) -> np.ndarray:
        """Of the volume, (image, phase)."""
        return phase_fractions(self.phase, self.study)

    @functools.cached_property
    def studies(self) -> list[tuple[np.ndarray, Study]]:
        """The rows that share their parameters, and the study that has those."""
        distinct, member = np.unique(self.parameters, axis=0, return_inverse=True)
        return [(np.flatnonzero(member == i), self.study.at(own)) for i, own in enumerate(distinct)]

    @property
    def conditions(self) -> np.ndarray:
        """(image, condition): what a model must learn besides the image, from −1 to 1 in training.

        These are the parameters and, where the heat equations cannot apply it afterwards, β1.
        """
        values, ranges = self.parameters, list(self.study.vary.values())
        if learns_tqc(self.study):
            values, ranges = np.c_[values, self.tqc], [*ranges, self.study.heat.tqc]
        low, high = np.reshape(ranges, (-1, 2)).T
        return (2 * values - low - high) / (high - low)

    @property
    def outside_ranges(self) -> np.ndarray:
        """For each image, whether its conditions are outside those of the study.

        Where heat flows, the size of the voxels is one of them.
        """
        outside = (np.abs(self.conditions) > 1 + 1e-9).any(1)
        if is_coupled(self.study) and "heat.tqc" not in self.study.vary:
            outside |= ~np.isclose(self.tqc, np.clip(self.tqc, *self.study.heat.tqc), 1e-9, 0)
        resized = not np.allclose(self.voxel_size_mm, voxel_size(self.study), 1e-3, 0)
        return outside | (resized and self.study.conducts)

    def by_grain(self, function: Callable[[np.ndarray, str], np.ndarray]) -> Iterator[np.ndarray]:
        """For each image, `function(orientations, lattice)` on its voxels; 0 outside crystals."""
        assert self.grain is not None
        for phase, grain, g in zip(self.phase, self.grain, self.orientations, strict=True):
            values = [function(g, p.lattice) if p.lattice else 0 for p in self.study.phase]
            yield np.array(np.broadcast_arrays(*values), np.float32)[phase, grain]


def parts(samples: Samples) -> Iterator[Samples]:
    """The samples in order, so few at a time that fields of them all take little memory."""
    size = max(_PART_VOXELS // math.prod(samples.phase.shape[1:]), 1)
    return (samples[start : start + size] for start in range(0, len(samples), size))


def over(samples: Samples, function: Callable[[Batch], Any]) -> Any:
    """A function's arrays (image, ...) for any number of samples, which are read in parts."""
    return joined([function(Batch.of(part)) for part in parts(samples)])


def joined(trees: Sequence[Any]) -> Any:
    """Trees of arrays, joined along the first axis."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *trees)


def is_coupled(study: Study) -> bool:
    """Whether ΔT must be learned, since it does not follow from the plastic work."""
    return bool(study.heat_keys) or any("thermal_expansion_per_k" in name for name in study.vary)


def learns_tqc(study: Study) -> bool:
    low, high = study.heat.tqc
    return low < high and "heat.tqc" not in study.vary and is_coupled(study)


def phase_fractions(phase: np.ndarray, study: Study) -> np.ndarray:
    """Volume fractions (image, phase) of grids of phase indices (image, x, y, z)."""
    volume = heat.phase_volume_m3(study, phase, (1, 1, 1))
    return volume / volume.sum(1, keepdims=True)
