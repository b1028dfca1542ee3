"""The table of the quantities that a solve reports.

A `Solution`'s attributes, its JSON, CSV and xarray forms, a dataset's arrays, their verification
and the results with gradients all follow from it. A new output is one entry.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tqc_jax.simulation.fields import hot_spot
from tqc_jax.simulation.outcome import Outcome
from tqc_jax.study import Study

NUMBER, CURVE, TENSORS = (), ("increment",), ("increment", "i", "j")


class Quantity(NamedTuple):
    unit: str
    axes: tuple[str, ...]
    function: Callable[[Outcome], Any]  # None stands for no value
    # The error that `verify` allows, in multiples of the solver's tolerance; or None for any.
    tolerance: float | None = 10
    whole: str | None = None  # the quantity against whose peak that error counts, if not its own
    applies: Callable[[Study], bool] = lambda study: True
    traceable: bool = True  # whether JAX can trace the function, so that it has gradients
    stored: bool = True  # whether datasets keep it
    symmetric: bool = True  # of a tensor


def _described(unit: str, axes: tuple[str, ...], function: Callable[[Outcome], Any]) -> Quantity:
    """A quantity that only some solves have, and that neither datasets nor gradients hold."""
    return Quantity(unit, axes, function, None, traceable=False, stored=False)


QUANTITIES = {
    "strain": Quantity("1", CURVE, lambda o: o.shown_strain, whole="strain_tensor"),
    "stress_mpa": Quantity(
        "MPa", CURVE, lambda o: o.component(o.stress_mpa), 1, "stress_tensor_mpa"
    ),
    "plastic_work_j": Quantity("J", CURVE, lambda o: o.work_j.sum(1), 1),
    # The mean, weighted by heat capacity.
    "temperature_rise_k": Quantity("K", CURVE, lambda o: o.temperature_rise_k, 1),
    "time_s": Quantity(
        "s", CURVE, lambda o: o.time_s, 1, applies=lambda s: s.load.has_time, traceable=False
    ),
    # The plastic work that did not become heat.
    "stored_energy_j": Quantity(
        "J", CURVE, lambda o: o.work_j.sum(1) - o.heat_j, whole="plastic_work_j"
    ),
    "elastic_energy_j": _described(
        "J", CURVE, lambda o: o.elasticity and o.elasticity.energy * o.joules
    ),
    "locked_energy_j": _described("J", CURVE, lambda o: o.locked_j),
    "integral_tqc": _described("1", CURVE, lambda o: o.own_tqc(differential=False)),
    "differential_tqc": _described("1", CURVE, lambda o: o.own_tqc(differential=True)),
    # At finite strain these are the logarithmic strain and Cauchy's stress.
    "strain_tensor": Quantity("1", TENSORS, lambda o: o.strain),
    "stress_tensor_mpa": Quantity("MPa", TENSORS, lambda o: o.stress_mpa, 1),
    "deformation_gradient": Quantity(
        "1",
        TENSORS,
        lambda o: o.records.mean.gradient + np.eye(3),
        applies=lambda study: study.kinematics == "finite",
        symmetric=False,
    ),
    "phase_work_j": Quantity("J", (*CURVE, "phase"), lambda o: o.work_j, whole="plastic_work_j"),
    "hottest_voxel_rise_k": Quantity("K", NUMBER, lambda o: o.voxel_rises_k.max(), stored=False),
    # The mean of the hottest 1 % of the solid.
    "hot_spot_rise_k": Quantity("K", NUMBER, lambda o: hot_spot(o.voxel_rises_k), 100),
    # This counts the points past a threshold, and so jumps with round-off.
    "share_past_table": Quantity(
        "1", NUMBER, lambda o: o.last.share_past_table(), None, traceable=False
    ),
    "diffusion_length_mm": _described("mm", NUMBER, lambda o: o.diffusion_length_mm),
    "localisation_strain": _described(
        "1", NUMBER, lambda o: o.band and o.shown_strain[o.band.onset]
    ),
    "band_width_voxels": _described("1", NUMBER, lambda o: o.band and o.band.width_voxels),
    "grains": _described("1", ("grain",), lambda o: o.by_grain.get("number")),
    "grain_work_j": _described("J", ("grain",), lambda o: o.by_grain.get("work_j")),
    "grain_temperature_rise_k": _described("K", ("grain",), lambda o: o.by_grain.get("rise_k")),
}


def evaluate(outcome: Outcome, traced: bool = False) -> dict[str, Any]:
    """The value of each quantity, or of each traceable one; None where it does not apply."""
    return {
        name: own.function(outcome) if own.applies(outcome.study) else None
        for name, own in QUANTITIES.items()
        if own.traceable or not traced
    }


def stored_axes(study: Study) -> dict[str, tuple[str, ...]]:
    """The quantities that a new dataset of a study keeps, with their axes."""
    return {name: own.axes for name, own in QUANTITIES.items() if own.stored and own.applies(study)}
