"""Times polycrystals against DAMASK 3.1's fastest scheme, on one core and at the same increments.

Needs `DAMASK_grid` on the PATH: `make bench` sees to that.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import yaml
from scipy.spatial.transform import Rotation
from timing import SEED, row, timed, use_cores
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOXML import vtkXMLImageDataWriter

import tqc_jax
from tqc_jax import Study
from tqc_jax.images import Cell, to_cell
from tqc_jax.images.generation import generate_cell

CASE = Path(__file__).parents[1] / "tests" / "physics-cases" / "crystal-16"


def inputs(cell: Cell, study: Study) -> dict[str, dict]:
    """DAMASK's files for one fcc phase, stretched along x in one step."""
    crystal, (step, increments, duration_s) = study.phase[0].crystal, study.load.legs[0]
    assert crystal and crystal.initial_mpa and crystal.saturation_mpa and crystal.hardening_mpa
    assert step.deformation_gradient and duration_s and cell.orientations is not None
    moduli = crystal.stiffness_mpa.model_dump(exclude_none=True)
    plastic = {
        "type": "phenopowerlaw",
        "N_sl": [12],
        "dot_gamma_0_sl": [crystal.reference_per_s],
        "n_sl": [crystal.rate_exponent],
        "a_sl": [crystal.hardening_exponent],
        "h_0_sl-sl": [1e6 * crystal.hardening_mpa],
        "xi_0_sl": [1e6 * crystal.initial_mpa[0]],
        "xi_inf_sl": [1e6 * crystal.saturation_mpa[0]],
        "h_sl-sl": [1, crystal.coplanar, *[crystal.latent] * 5],
    }
    elastic = {"type": "Hooke"} | {f"C_{name[1:]}": 1e6 * value for name, value in moduli.items()}
    mechanical = {"output": ["F", "P"], "elastic": elastic, "plastic": plastic}
    # DAMASK's quaternions are passive, which makes them SciPy's of the inverse rotation.
    quaternions = Rotation.from_matrix(cell.orientations).inv().as_quat(True, scalar_first=True)
    rate = (step.deformation_gradient.given["xx"] - 1) / duration_s
    conditions = {
        "dot_F": [[rate, 0, 0], [0, "x", 0], [0, 0, "x"]],
        "P": [["x", "x", "x"], ["x", 0, "x"], ["x", "x", 0]],
    }
    loadstep = {
        "boundary_conditions": {"mechanical": conditions},
        "discretization": {"t": duration_s, "N": increments},
        "f_out": 1,
    }
    return {
        "load": {"solver": {"mechanical": "spectral_Galerkin"}, "loadstep": [loadstep]},
        "material": {
            "homogenization": {"one": {"N_constituents": 1, "mechanical": {"type": "pass"}}},
            "phase": {"metal": {"lattice": "cF", "mechanical": mechanical}},
            "material": [
                {"homogenization": "one", "constituents": [{"phase": "metal", "v": 1.0, "O": own}]}
                for own in quaternions.tolist()
            ],
        },
    }


def write_grains(path: Path, cell: Cell) -> None:
    """DAMASK reads only inline binary arrays."""
    assert cell.grain is not None
    grid, grains = vtkImageData(), numpy_to_vtk(cell.grain.ravel("F").astype(np.int32), deep=True)
    grid.SetDimensions(*(n + 1 for n in cell.grain.shape))
    grid.SetSpacing(*(1e-3 * edge for edge in cell.voxel_size_mm))
    grains.SetName("material")
    grid.GetCellData().AddArray(grains)
    writer = vtkXMLImageDataWriter()
    writer.SetFileName(str(path))
    writer.SetDataModeToBinary()
    writer.SetInputData(grid)
    writer.Write()


def damask(cell: Cell, study: Study) -> tuple[float, np.ndarray]:
    """The seconds of the whole process, and Cauchy's stress xx in MPa."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, content in inputs(cell, study).items():
            (folder / f"{stem}.yaml").write_text(yaml.safe_dump(content))
        write_grains(folder / "g.vti", cell)
        command = ["DAMASK_grid", "-g", "g.vti", "-l", "load.yaml", "-m", "material.yaml"]
        start, environment = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        seconds = time.perf_counter() - start
        with h5py.File(next(folder.glob("*.hdf5"))) as file:
            groups = [
                file[f"increment_{i + 1}/phase/metal/mechanical"] for i in range(study.load.count)
            ]
            means = [(group["F"][()].mean(0), group["P"][()].mean(0)) for group in groups]
    return seconds, np.array([(P @ F.T)[0, 0] / np.linalg.det(F) / 1e6 for F, P in means])


if __name__ == "__main__":
    use_cores(1)
    given = tqc_jax.load_study(CASE / "study.toml")
    generated = given.replace(microstructure={"orientations": None, "shape": 32, "grains": 200})
    cells = {
        "16³, 30 grains": (to_cell(CASE / "image.npy", given), given),
        "32³, 200 grains": (generate_cell(generated, SEED, 0), generated),
    }
    row("Cell", "DAMASK", "jax", "Ratio", "Difference in stress", heading=True)
    for title, (cell, study) in cells.items():
        (peer, stress), (own, result) = damask(cell, study), timed(cell, study, repeats=3)
        difference = np.abs(result.stress_mpa - stress).max() / stress.max()
        row(title, f"{peer:.1f} s", f"{own:.3f} s", f"{peer / own:.0f}×", f"{difference:.2%}")
