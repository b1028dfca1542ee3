"""One local feature must be seen in an image of any size."""

import shutil
from pathlib import Path

import numpy as np

import tqc_jax
from tqc_jax.images import Cell
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.periodic.windows import Windows
from tqc_jax.study import voxel_size

STORED = Path(__file__).parents[3] / "format-1" / "run-periodic"


def trusted(surrogate, image):
    """Whether the model would answer; and whether it would, were the image judged only whole."""
    batch = Batch.of_cells(surrogate.study, [Cell(image, voxel_size(surrogate.study))], 0.8)
    return surrogate.assess(batch)[1][0], surrogate.answer(batch).familiar[0]


def long_cell(study, tiles):
    rve = tqc_jax.generate(study.replace(microstructure={"fraction": 0.08}), seed=7)
    return np.tile(rve, np.where(np.equal(list("xyz"), study.load.component[0]), tiles, 1))


def test_a_crack_through_a_long_porous_cell_goes_to_the_solver(tmp_path):
    study = tqc_jax.load_study(Path(__file__).parents[4] / "experiments" / "porous.toml")
    study = study.replace(microstructure={"shape": [8, 6, 5]}, load={"increments": 4})
    dataset = tqc_jax.make_dataset(tmp_path / "data", study, count=60, workers=1)
    surrogate = tqc_jax.load_surrogate(tqc_jax.train("periodic", dataset, tmp_path / "run"))
    image = long_cell(study, 64)
    assert trusted(surrogate, image) == (True, True)
    image[100] = 1
    assert not trusted(surrogate, image)[0]


def test_a_stored_run_sees_a_layer_that_the_whole_image_hides():
    surrogate = tqc_jax.load_surrogate(STORED)
    image = long_cell(surrogate.study, 100)
    assert trusted(surrogate, image) == (True, True)
    image[:, 40] = 1
    assert trusted(surrogate, image) == (False, True)


def test_the_packaged_models_windows_see_a_layer():
    surrogate = tqc_jax.load_surrogate()
    images = np.stack([long_cell(surrogate.study, 2)] * 2)
    images[1, 40] = 1
    batch = Batch.of_cells(surrogate.study, [Cell(image, (1, 1, 1)) for image in images], 0.8)
    windows = Windows(**surrogate.parts["windows"])
    plain, layered = windows.distances(surrogate.describer, batch)
    assert plain < windows.limit < layered


def test_a_stored_run_whose_cells_cannot_be_made_again_trusts_no_larger_image(tmp_path):
    run = tqc_jax.open_run(shutil.copytree(STORED, tmp_path / "run"))
    image, study = long_cell(run.study, 2), run.read_json("study.json")
    study["microstructure"]["fraction"] = [0.8, 0.9]
    run.write_json("study.json", study)
    assert trusted(tqc_jax.load_surrogate(run.path), image) == (False, True)
