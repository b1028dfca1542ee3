"""The printed summary shows what matters, and says what would mislead."""

import numpy as np
import pytest

from fem.grid import Grid
from fem.kinematics import Mean
from tqc_jax import load_study, solve
from tqc_jax.progress import progress_bar
from tqc_jax.simulation.localisation import Localisation

PAPER = load_study("paper").replace(heat={"tqc": 0.9, "tqc_slope": 0.0}, load={"increments": 6})
STEEL = load_study("dual-phase")


@pytest.mark.parametrize(
    ("step", "shown"),
    [
        ({"deformation_gradient": {"xy": 0.5}}, "xy"),
        ({"strain": {"xx": 0, "zz": 0.01, "yz": 0.001}}, "zz"),
        ({"stress_mpa": {"xz": 10}}, "xz"),
        ({"strain": {"xx": 0.001, "yy": 0.01}}, "xx"),
    ],
)
def test_the_component_is_by_default_one_that_is_loaded(step, shown):
    assert STEEL.replace(load={"step": [step | {"duration_s": 1}]}).load.component == shown
    given = STEEL.replace(load={"component": "yy"})
    assert given.replace(load={"step": [step | {"duration_s": 1}]}).load.component == "yy"


def test_the_heading_says_what_decides_the_heat(image):
    brief = STEEL.replace(load={"strain": [-0.06], "increments": 2})
    heading = str(solve(image, brief.replace(ferrite={"stored_share": 0.5}))).splitlines()[0]
    assert heading.endswith("β from stored_share = 0.5 in ferrite, β1 = 0.9 in martensite")
    assert str(solve(image, brief)).splitlines()[0].endswith("jax, β1 = 0.9")


def test_a_slow_test_that_cannot_lose_its_heat_says_so(image):
    for rate, said in ((1e-3, True), (1000, False)):
        study = STEEL.replace(load={"strain_rate_per_s": rate, "increments": 3})
        assert ("no heat can leave" in str(solve(image, study))) == said


def test_a_long_path_prints_few_rows_with_its_extremes(image):
    result = solve(image, PAPER.replace(load={"strain": [0.005, -0.005], "cycles": 15}))
    assert len(str(result).splitlines()) < 60
    assert f"{result.stress_mpa.max():.6g}" in str(result)
    assert "of 180 increments" in str(result)


def test_a_band_has_its_onset_and_width():
    grid, watch, work = Grid((4, 12, 4)), Localisation(), np.zeros((4, 12, 4))
    for i, stress in enumerate([100, 110, 115, 110, 100]):
        work[:, slice(None) if i < 3 else slice(5, 7)] += 1
        watch.see(grid, grid.blocked(work), Mean(np.full(6, i + 1.0), np.full(6, stress), None))
        assert watch.band == (None if i < 3 else (3, 2))


def test_a_cell_that_softens_into_a_band_says_so(image):
    layer = np.zeros_like(image)
    layer[2] = 1
    soft = {"softening": {"melting_k": 500.0}, "conductivity_w_m_k": 1e-3}
    weaker = STEEL.replace(ferrite=soft).phase[0].model_dump() | {"name": "weaker"}
    weaker["hardening"]["a_mpa"] *= 0.9
    shear = {"step": [{"deformation_gradient": {"yx": 0.6}, "duration_s": 1e-4}]}
    result = solve(
        layer, STEEL.replace(phase=[STEEL.replace(ferrite=soft).phase[0], weaker], load=shear)
    )
    summit = result.strain[result.stress_mpa.argmax()]
    assert result.localisation_strain == pytest.approx(summit, rel=0.2)
    assert result.band_width_voxels == pytest.approx(1, abs=0.3)
    assert "the mesh decides" in str(result)
    assert solve(image, STEEL).band_width_voxels is None


def test_no_progress_bar_goes_into_a_pipe(capsys):
    list(progress_bar(range(3), leave=False))
    list(progress_bar(range(3), desc="paper", unit="RVE"))
    assert capsys.readouterr().err == "paper: 0 of 3 RVEs done\n"
