"""Runs the peer solver FANS 0.6.2 on a study whose phases harden linearly."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np

from fem.tensors import COMPONENTS, axes, unit_tensor
from tqc_jax.laws.description import isotropic
from tqc_jax.study import Study


def run(image: np.ndarray, study: Study, tolerance: float) -> tuple[float, np.ndarray]:
    """The seconds in FANS's own solver, without start-up or output, and the plastic work in J.

    The tolerance is absolute, on the largest nodal force in N.
    """
    materials = [isotropic(dict(p)) for p in study.phase]
    tables = np.array([phase.hardening for phase in study.phase])
    yield_stress = tables[:, 0, 0]
    slope = (tables[:, 1, 0] - yield_stress) / tables[:, 1, 1]
    driven = COMPONENTS.index(study.load.component)
    path = study.load.path / unit_tensor(*axes(study.load.component)).max()
    deck = {
        "microstructure": {"filepath": "image.h5", "datasetname": "/ms", "L": image.shape},
        "problem_type": "mechanical",
        "strain_type": "small",
        "materials": [
            {
                "phases": list(range(len(materials))),
                "matmodel": "J2PlasticityNew_LinearIsotropicHardening",
                "material_properties": {
                    "bulk_modulus": [material.bulk_modulus for material in materials],
                    "shear_modulus": [material.shear_modulus for material in materials],
                    "yield_stress": yield_stress.tolist(),
                    "isotropic_hardening_parameter": slope.tolist(),
                },
            }
        ],
        "FE_type": "BBAR",
        "method": "cg",
        "error_parameters": {
            "measure": "Linfinity",
            "type": "absolute",
            "tolerance": tolerance,
        },
        # One secant step in the line search is faster than the default of five.
        "linesearch_parameters": {"max_iter": 1, "tol": 1e-2},
        "n_it": 300,
        "macroscale_loading": [
            {
                "strain_indices": [driven],
                "stress_indices": [index for index in range(6) if index != driven],
                "strain": path[:, None].tolist(),
                "stress": [[0.0] * 5] * len(path),
            }
        ],
        "results": ["isotropic_hardening_variable_gp"],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.json").write_text(json.dumps(deck))
        with h5py.File(folder / "image.h5", "w") as file:
            file["ms"] = image.T
        log = subprocess.check_output(["FANS", "in.json", "out.h5"], cwd=folder, text=True)
        with h5py.File(folder / "out.h5") as file:
            (results,) = file["ms_results"].values()
            steps = results.get("load0", results)
            σ, H = yield_stress[image.T][..., None], slope[image.T][..., None]
            work = []
            for step in range(len(path)):
                p = steps[f"time_step{step}/isotropic_hardening_variable_gp"][()]
                work.append(((σ + H * p / 2) * p).mean(-1).sum() * 1e-3)
    return sum(map(float, re.findall(r"Total Time \.+ +([\d.]+)", log))), np.array(work)
