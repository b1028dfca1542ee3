"""Runs of `periodic` in format 1. They have a small network after the ridge, and no windows."""

import functools
from typing import Any

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.generation import generate_cell
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.periodic import windows
from tqc_jax.learning.periodic.features import Cells
from tqc_jax.learning.periodic.pure import flow_of
from tqc_jax.learning.periodic.regression import Estimate, estimate
from tqc_jax.learning.periodic.ridge import Ridge
from tqc_jax.learning.periodic.scheme import driven_scheme
from tqc_jax.learning.periodic.surrogate import Periodic

_FEWEST_STAND_INS = 0.5  # the share of generated cells that must be familiar to serve as such


class FirstPeriodic(Periodic):
    """What `load_surrogate` gives for such a run."""

    @functools.cached_property
    def parts(self) -> dict[str, Any]:
        """The weights, with what later formats store beside them."""
        scheme = driven_scheme(self.study)
        flow = flow_of(self.study, float(scheme.strain))
        later = {"scheme": scheme._asdict(), "flow": flow._asdict(), "fractions": None}
        return super().parts | later

    def _estimate(self, ridge: Ridge, cells: Cells) -> Estimate:
        """The network takes the ridge's whitened scores, and adds to its outputs."""
        head = self.parts["head"]
        x = ridge.whiten(cells.features)[0][:, : len(head["Dense_0"]["kernel"])]
        for name in ("Dense_0", "Dense_1"):
            x = np.tanh(x @ head[name]["kernel"] + head[name]["bias"])
        output = x @ head["output"]["kernel"] + head["output"]["bias"]
        return estimate(self.study, ridge, cells, output * self.parts["head_scale"].ravel())

    @functools.cached_property
    def _windows(self) -> windows.Windows | None:
        """Generated cells stand in for the training cells, which the run does not hold."""
        count = windows.reference_count(self.study.microstructure.shape)
        try:
            cells = [generate_cell(self.study, 0, index) for index in range(count)]
        except InputError:
            return None
        batch = Batch.of_cells(self.study, cells, np.mean(self.study.heat.tqc))
        if (familiar := self.answer(batch).familiar).mean() < _FEWEST_STAND_INS:
            return None
        rows = np.flatnonzero(familiar)
        return windows.fit_windows(self.describer, batch[rows[::2]], batch[rows[1::2]])
