"""The paper's descriptors of a microstructure (its section 3.3).

"Soft" is the study's first phase and "hard" is all the others. As in the paper, positions are those
of the voxels' centres in the cell as stored, so a periodic shift changes every distance.
"""

from typing import NamedTuple

import numpy as np

from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.inputs import texture
from tqc_jax.learning.inputs.batch import over
from tqc_jax.study import Study, voxel_size


class Descriptor(NamedTuple):
    label: str
    unit: str
    values: np.ndarray  # (sample,); NaN where a phase is absent

    @property
    def axis(self) -> str:
        return f"{self.label}, {self.unit}" if self.unit else self.label

    @property
    def varies(self) -> bool:
        return varies(self.values)


def varies(values: np.ndarray) -> bool:
    """Whether the values other than NaN differ by more than round-off."""
    known = values[np.isfinite(values)]
    return bool(known.size and np.ptp(known) > 1e-9 * np.abs(known).max())


def phase_names(study: Study) -> tuple[str, str]:
    """What this study calls the paper's soft and hard phase."""
    first, *others = (phase.name for phase in study.phase)
    return first, others[0] if len(others) == 1 else f"non-{first}"


def describe(samples: Samples) -> dict[str, Descriptor]:
    """Each descriptor, under its column's name."""
    study = samples.study
    edges = zip(samples.phase.shape[1:], voxel_size(study), strict=True)
    lines = [(np.arange(count) - (count - 1) / 2) * size for count, size in edges]
    position = np.stack(np.meshgrid(*lines, indexing="ij")).reshape(3, -1)
    distance = np.linalg.norm(position, axis=0)
    powers = np.vstack([np.ones_like(distance), distance, distance**2, position])

    def moments(inside: np.ndarray) -> tuple[np.ndarray, ...]:
        """A phase's fraction, its distances' mean and standard deviation, and its centre."""
        sums = np.array([powers @ grid.ravel() for grid in inside])
        means = sums / np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
        spread = np.sqrt((means[:, 2] - means[:, 1] ** 2).clip(0))
        return sums[:, 0] / len(distance), means[:, 1], spread, means[:, 3:]

    _, soft_mean, soft_spread, soft_centre = over(samples, lambda batch: moments(batch.phase == 0))
    fraction, hard_mean, hard_spread, hard_centre = over(samples, lambda b: moments(b.phase > 0))
    gap, offset = np.linalg.norm([hard_centre - soft_centre, hard_centre], axis=2)
    growth = [samples.study_of(row).heat.growth(study.load.path[-1]) for row in range(len(samples))]
    final_tqc = samples.tqc * growth
    varied = zip(study.vary, samples.parameters.T, strict=True)
    more = {name: Descriptor(name, "", values) for name, values in varied}
    if samples.grain is not None:
        alignment = over(samples, lambda batch: texture.alignment(batch).mean((1, 2, 3)))
        more["alignment"] = Descriptor("alignment of the crystals", "", alignment)
    soft, hard = phase_names(study)
    return {
        "hard_percent": Descriptor(f"{hard} fraction", "%", 100 * fraction),
        "final_tqc": Descriptor("TQC β at the last strain", "", final_tqc),
        "centre_gap_mm": Descriptor("distance between the phases' centres", "mm", gap),
        "hard_offset_mm": Descriptor(f"offset of {hard} centre", "mm", offset),
        "soft_spread_mm": Descriptor(f"spread of {soft} distances", "mm", soft_spread),
        "hard_spread_mm": Descriptor(f"spread of {hard} distances", "mm", hard_spread),
        "soft_distance_mm": Descriptor(f"mean {soft} distance", "mm", soft_mean),
        "hard_distance_mm": Descriptor(f"mean {hard} distance", "mm", hard_mean),
    } | more
