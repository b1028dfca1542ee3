"""The proportional load under which the sweeps solve a cell, in place of the study's own path."""

from typing import Any, NamedTuple

import numpy as np

from fem.tensors import COMPONENTS, axes
from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.metrics import representatives
from tqc_jax.simulation.solver import solve
from tqc_jax.study import Study

_UNLOADING = 0.5
AXES = tuple(np.transpose([axes(name) for name in COMPONENTS]))


class Scheme(NamedTuple):
    strain: np.ndarray  # (): the largest component, at the peak
    target: np.ndarray  # (6,): each component over that; NaN where the stress is zero
    repeats: np.ndarray  # (): sweeps at each level
    back: Any = np.array(1.0)  # (): the share of the peak to which it then reverses, or 1

    @property
    def tensor(self) -> np.ndarray:
        """The target (3, 3), with zero for the free components."""
        tensor = np.zeros((3, 3))
        tensor[AXES] = tensor[AXES[::-1]] = np.nan_to_num(self.target)
        return tensor


def driven_scheme(study: Study) -> Scheme:
    """The scheme of a load that is given by turning points: its driven strain, at the peak."""
    target = np.where(np.equal(COMPONENTS, study.load.component), 1, np.nan)
    return Scheme(np.array(abs(study.load.peak_strain)), target, np.array(1))


def scheme_of(samples: Samples) -> Scheme:
    """The scheme for a dataset. If the load has steps, each component that they load gets the peak
    strain of a typical sample.
    """
    study = samples.study
    if not study.load.step:
        return driven_scheme(study)._replace(back=_reversal(study.load.path))
    named = {name for step in study.load.step for name in step.strains}
    named |= {k for step in study.load.step for k, σ in step.stress_mpa.given.items() if σ}
    loaded = np.isin(COMPONENTS, list(named) or COMPONENTS)
    (row,) = representatives(samples.plastic_work_j[:, -1], 1)
    typical = solve(samples.cell(row), samples.study_of(row), "jax", samples.tqc[row])
    path = typical.strain_tensor[:, *AXES] * loaded
    peak = path[np.linalg.norm(path, axis=1).argmax()]
    largest = max(peak, key=abs) or 1e-6
    target = np.where(loaded, peak / largest, np.nan).round(3)
    return Scheme(np.abs(largest), target, np.array(1), _reversal(path @ peak))


def _reversal(path: np.ndarray) -> np.ndarray:
    """The strain to which a path returns after its peak, as a share of that; or 1 if it returns so
    little that this may be elastic unloading.
    """
    peak = np.abs(path).argmax()
    least = (path[peak:] / (path[peak] or 1)).min()
    return np.array(least if least < _UNLOADING else 1.0)
