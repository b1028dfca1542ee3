"""Finished samples in memory, and their split into training, validation and test sets."""

import dataclasses
import hashlib
from typing import NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.study import Study


@dataclasses.dataclass(frozen=True)
class Samples:
    """Solved microstructures of one study, whose `shape` and `voxel_size_mm` are set."""

    study: Study
    ids: np.ndarray  # (sample,): positions in the dataset
    group: np.ndarray  # (sample,): samples that share voxels share a group
    phase: np.ndarray  # (sample, x, y, z), uint8 indices into study.phase
    tqc: np.ndarray  # (sample,): β1
    phase_work_j: np.ndarray  # (sample, increment, phase)
    plastic_work_j: np.ndarray  # (sample, increment)
    stress_mpa: np.ndarray  # (sample, increment)
    temperature_rise_k: np.ndarray  # (sample, increment)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> "Samples":
        """The samples at some rows (not ids), or under a mask."""
        arrays = {name: value[rows] for name, value in vars(self).items() if name != "study"}
        return Samples(self.study, **arrays)

    def fingerprint(self) -> str:
        """A digest of the ids, voxels and results: equal only for the same data."""
        digest = hashlib.sha256()
        for array in (self.ids, self.phase, self.tqc, self.plastic_work_j, self.temperature_rise_k):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def split(self) -> "Split":
        """70:20:10, in an order that no training seed changes. A group is never divided."""
        groups, member_of, sizes = np.unique(self.group, return_inverse=True, return_counts=True)
        if len(groups) < 4:
            raise InputError(
                f"training needs at least 4 independent samples; the dataset has {len(groups)}"
            )
        # Unlike Generator, RandomState promises the same stream in every NumPy release.
        order = np.random.RandomState(0).permutation(len(groups))
        filled = np.cumsum(sizes[order])
        train, validation = np.searchsorted(filled, np.array([7, 9]) * len(self) // 10, "right")
        train = np.clip(train, 2, len(groups) - 2)
        validation = np.clip(validation, train + 1, len(groups) - 1)
        parts = np.split(order, [train, validation])
        return Split(*(self[np.isin(member_of, part)] for part in parts))


class Split(NamedTuple):
    train: Samples
    validation: Samples
    test: Samples
