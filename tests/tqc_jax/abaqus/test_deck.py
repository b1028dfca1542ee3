import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import tqc_jax
from fem.laws import Isotropic
from fem.laws.j2 import J2
from tqc_jax import InputError, export, read_image
from tqc_jax.abaqus.card import read_card
from tqc_jax.abaqus.syntax import read_deck
from tqc_jax.images import to_cell

SIZE = (0.5, 0.8, 2.0)
PAPER = tqc_jax.load_study("paper")
SOFT, HARD = (phase.model_dump() for phase in PAPER.phase)
ELASTIC, VOID = HARD | {"hardening": None}, {"name": "pores", "void": True}


def problem(shape=(3, 4, 2), phases=(SOFT, HARD), size=SIZE, **load):
    image = np.random.default_rng(3).permutation(np.prod(shape)).reshape(shape)
    return np.where(image % 3, 0, 1 + image // 3 % (len(phases) - 1)), PAPER.replace(
        microstructure={"voxel_size_mm": size},
        load=load,
        heat={"tqc_slope": 0},
        solver={"element": "full", "tolerance": 1e-8, "precision": "float64"},
        phase=phases,
    )


needs_calculix = pytest.mark.skipif(
    not shutil.which("ccx") and "CI" not in os.environ, reason="needs CalculiX"
)


def run_calculix(folder):
    """A function that gives the printed tables (increment, row, column) under a title."""
    log = subprocess.run(["ccx", "cell"], cwd=folder, capture_output=True, text=True, check=True)
    assert "ERROR" not in log.stdout
    printed = (folder / "cell.dat").read_text()

    def tables(title):
        found = re.findall(rf"{title}[^\n]*\n\n(.*?)\n(?:\n|$)", printed, re.DOTALL)
        return np.array([np.loadtxt(table.splitlines()) for table in found])

    return tables


def calculix(folder, image, study):
    """Mean stress and plastic work after each increment, from the reactions and PEEQ."""
    export(image, folder / "cell.inp", study)
    tables = run_calculix(folder)
    divisor = float(re.search(r"reaction / (\S+)\.\n", (folder / "cell.inp").read_text())[1])
    direction = 1 + ["xx", "yy", "zz", "xy", "xz", "yz"].index(study.load.component) % 3
    points = tables("equivalent plastic strain")
    phase_at = image.ravel("F")[points[0, :, 0].astype(int) - 1]
    work = np.zeros(len(points))
    for index, phase in enumerate(study.phase):
        if phase.hardening:
            stress, strain = np.transpose(phase.hardening)
            path = np.linspace(0, points[:, phase_at == index, 2], 500)
            work += np.trapezoid(np.interp(path, strain, stress), path, axis=0).sum(1)
    voxel_mm3 = np.prod(study.microstructure.voxel_size_mm)
    return tables("forces")[:, direction] / divisor, work * voxel_mm3 / 8 / 1000


@needs_calculix
@pytest.mark.parametrize(
    "case",
    [
        *({"component": component} for component in ("xx", "yy", "zz", "xy", "xz", "yz")),
        {"strain": [0.004, -0.004, 0.002], "component": "xz"},
        {"size": 0.001},
        {"phases": (SOFT, ELASTIC, VOID), "shape": (4, 5, 1)},
    ],
    ids=str,
)
def test_calculix_matches_the_full_element(tmp_path, case):
    image, study = problem(**case)
    ours = tqc_jax.solve(image, study, engine="jax")
    stress, work = calculix(tmp_path, image, study)
    assert stress == pytest.approx(ours.stress_mpa, abs=1e-4 * np.abs(ours.stress_mpa).max())
    assert work == pytest.approx(ours.plastic_work_j, abs=1e-4 * ours.plastic_work_j.max())


VOCE = {"law": "voce", "yield_mpa": 300, "q_mpa": 200, "b": 100}
SWIFT = {"law": "swift", "k_mpa": 700, "p0": 0.004, "n": 0.2}
COOK = {"law": "johnson-cook", "a_mpa": 792, "b_mpa": 510, "n": 0.26}
COOK_RATE = {"law": "johnson-cook", "c": 0.014, "reference_per_s": 2}
COOK_SOFTENING = {"law": "johnson-cook", "m": 1.03, "melting_k": 1793, "reference_k": 200}
PERZYNA = {"law": "perzyna", "viscous_mpa": 100, "exponent": 2}
NO_J2 = dict.fromkeys(["youngs_modulus_mpa", "poisson_ratio", "hardening"])
OWN_LAW = J2(Isotropic(2e5, 0.3), None)
BAR = np.zeros((2, 2, 2), int)


def bar(keys, *steps, **load):
    """A study of one phase."""
    load |= {"strain": [], "step": list(steps)} if steps else {}
    return problem(**load)[1].replace(phase=[SOFT | keys])


def means(folder, image, study):
    """CalculiX's displacements and nominal stresses of the mean nodes (increment, 6 or 9)."""
    export(image, folder / "cell.inp", study, program="calculix")
    tables = run_calculix(folder)
    moved, forces = (tables(title)[:, :, 1:] for title in ("displacements", "forces"))
    forces[:, 1:] /= 2
    return moved.reshape(len(moved), -1), forces.reshape(len(moved), -1) / image.size / np.prod(
        SIZE
    )


@needs_calculix
@pytest.mark.parametrize(
    ("keys", "flow"),
    [
        ({"hardening": SWIFT}, lambda p, _: 700 * (0.004 + p) ** 0.2),
        ({"hardening": COOK}, lambda p, _: 792 + 510 * p**0.26),
        (
            {"hardening": VOCE, "rate": PERZYNA, "backstress": [[1000, 0], [2000, 0]]},
            lambda p, rate: 500 - 200 * np.exp(-100 * p) + 3000 * p + 100 * rate**0.5,
        ),
    ],
)
def test_calculix_flows_by_the_laws(tmp_path, keys, flow):
    study = bar(keys, {"strain": {"xx": 0.04}, "increments": 2, "duration_s": 0.04})
    strain, stress = (values[:, 0] for values in means(tmp_path, BAR, study))
    p = strain - stress / SOFT["youngs_modulus_mpa"]
    assert stress == pytest.approx(flow(p, np.diff(p, prepend=0) / 0.02), rel=2e-4)


@needs_calculix
def test_steps_reach_their_strains_and_stresses_linearly(tmp_path):
    first = {"stress_mpa": {"xx": 40, "yz": 20}, "strain": {"yy": 1e-4}}
    study = bar({"hardening": VOCE}, first, {"strain": {"yy": 1e-4, "xz": 2e-4}}, increments=2)
    strain, stress = means(tmp_path, BAR, study)
    assert strain.T[[1, 4]] == pytest.approx(1e-4 * np.array([[0.5, 1, 1, 1], [0, 0, 1, 2]]))
    assert stress.T[[0, 5]] == pytest.approx(np.outer([20, 10], [1, 2, 1, 0]), abs=1e-4)


@needs_calculix
def test_a_finite_strain_is_logarithmic(tmp_path):
    steps = [{"strain": {"xx": end}} for end in (-0.2, -0.3)]
    study = bar({"hardening": [[500, 0]]}, *steps, increments=10)
    moved, nominal = means(tmp_path, BAR, study)
    strain = np.r_[np.linspace(-0.02, -0.2, 10), np.linspace(-0.21, -0.3, 10)]
    assert np.log1p(moved[:, 0]) == pytest.approx(strain, rel=1e-5)
    cauchy = nominal[:, 0] / (1 + moved[:, 1]) ** 2
    assert cauchy == pytest.approx(-500, rel=1e-5)


@needs_calculix
def test_a_deformation_gradient_moves_the_far_corner(tmp_path):
    given = {"xx": 1.01, "yy": 1.0, "zz": 0.99, "xy": 0.02, "zx": 0.03}
    export(BAR, path := tmp_path / "cell.inp", bar({}, {"deformation_gradient": given}))
    path.write_text(path.read_text().replace("PRINT, NSET=DRIVEN", "PRINT, NSET=GRID"))
    corner = run_calculix(tmp_path)("displacements")[-1, -1, 1:]
    gradient = np.array([[0.01, 0.02, 0], [0, 0, 0], [0.03, 0, -0.01]])
    assert corner == pytest.approx(gradient @ np.multiply(SIZE, 2), abs=1e-7)


@needs_calculix
def test_calculix_matches_mixed_control_with_a_backstress_and_a_rate(tmp_path):
    """Increments are short, since CalculiX takes the rate over all of one in which flow starts."""
    laws = {"hardening": VOCE, "backstress": [[3000, 0]], "rate": PERZYNA}
    steps = [
        {"strain": {"xx": 0.01, "yz": 0.004}, "stress_mpa": {"zz": -40}, "duration_s": 0.01},
        {"strain": {"xx": 0.01, "yz": 0.004}, "stress_mpa": {"zz": -40}, "duration_s": 0.002},
        {"strain": {"xx": -0.002, "yz": 0}, "stress_mpa": {"xy": 30}, "duration_s": 0.01},
    ]
    image, study = problem(phases=(SOFT | laws, ELASTIC), strain=[], step=steps, increments=40)
    ours = tqc_jax.solve(image, study.replace(load={"kinematics": "small"}), engine="jax")
    rows, columns = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
    tensors = ours.strain_tensor, ours.stress_tensor_mpa
    for theirs, tensor in zip(means(tmp_path, image, study), tensors, strict=True):
        assert theirs == pytest.approx(tensor[:, rows, columns], abs=2e-4 * np.abs(tensor).max())


@needs_calculix
@pytest.mark.parametrize(
    "step", [{"strain": {"xx": -0.1}}, {"deformation_gradient": {"xx": 0.9, "zx": 0.1}}], ids=str
)
def test_calculix_matches_finite_strain(tmp_path, step):
    """The two differ in their elastic laws, by the order of the elastic strain."""
    soft = SOFT | {"youngs_modulus_mpa": 2e5, "hardening": SWIFT}
    phases = soft, soft | {"name": "hard", "hardening": VOCE}
    image, study = problem(phases=phases, strain=[], step=[step], increments=50)
    ours = tqc_jax.solve(image, study, engine="jax")
    moved, nominal = means(tmp_path, image, study)
    F = ours.deformation_gradient
    piola = np.linalg.det(F)[:, None, None] * ours.stress_tensor_mpa @ np.linalg.inv(F).mT
    assert nominal[:, 0] == pytest.approx(piola[:, 0, 0], rel=5e-3)
    assert 1 + moved[:, :3] == pytest.approx(np.diagonal(F, 0, 1, 2), abs=5e-4)


ABAQUS_ONLY = [
    {"hardening": VOCE, "backstress": [[2e4, 200], [2e3, 10], [500, 1], [100, 0]]},
    {"backstress": [[2e4, 200]], "rate": PERZYNA},
    {"hardening": COOK, "rate": COOK_RATE},
    {"hardening": COOK, "softening": COOK_SOFTENING, "thermal_expansion_per_k": 1e-5, "tqc": 0.8},
    {"softening": [[1, 150], [0.5, 600]], "rate": PERZYNA, "conductivity_w_m_k": 45, "tqc": 0.8},
]


@pytest.mark.parametrize("keys", ABAQUS_ONLY, ids=" ".join)
def test_materials_read_back(tmp_path, keys):
    study = bar(keys, strain_rate_per_s=10)
    assert "for Abaqus only" in export(BAR, tmp_path / "a.inp", study)[0]
    back = study.replace(phase=[read_card(tmp_path / "a.inp") | {"name": "soft"}]).phase[0]
    assert back.model_dump(exclude={"rate"}) == study.phase[0].model_dump(exclude={"rate"})
    assert dict(back.rate or {}) == pytest.approx(dict(study.phase[0].rate or {}))


def test_softening_by_a_law_becomes_a_table_beside_other_hardening(tmp_path):
    export(BAR, tmp_path / "a.inp", bar({"softening": COOK_SOFTENING}))
    factor, kelvin = np.transpose(read_card(tmp_path / "a.inp")["softening"])
    share = np.linspace(0, 1, 100)
    assert np.interp(200 + 1593 * share, kelvin, factor) == pytest.approx(1 - share**1.03, abs=1e-4)


@needs_calculix
def test_calculix_stops_at_a_deck_that_it_would_misread(tmp_path):
    export(BAR, tmp_path / "cell.inp", bar({"backstress": [[2e4, 200]]}))
    with pytest.raises(subprocess.CalledProcessError):
        run_calculix(tmp_path)


def test_a_conducting_deck_has_periodic_temperatures(tmp_path):
    phases = (SOFT | {"conductivity_w_m_k": 45}, VOID)
    image, study = problem((2, 2, 2), phases, strain_rate_per_s=10)
    export(image, tmp_path / "a.inp", study)
    deck = read_deck(tmp_path / "a.inp").keywords
    lines = {keyword.name: keyword.lines for keyword in deck}
    assert sum(line.endswith(", 11, -1") for line in lines["EQUATION"]) == 3**3 - 2**3
    assert lines["COUPLEDTEMPERATURE-DISPLACEMENT"][0].startswith("2.85e-05, 0.00057,")
    assert lines["INITIALCONDITIONS"] == ["GRID, 293.15"]
    assert lines["CONDUCTIVITY"] == ["4.5e-08"]
    assert [k.option("VARIABLE") for k in deck if "FIELD" in k.given] == ["PRESELECT"]
    assert np.array_equal(read_image(tmp_path / "a.inp").labels, image)


@pytest.mark.parametrize(
    ("study", "program", "cause"),
    [
        (bar({}, {"strain": {"xx": 0.1}, "stress_mpa": {"yy": 5}}), "abaqus", "stress_mpa"),
        (bar({}, {"strain": {"xy": 0.1}}), "abaqus", "logarithmic shear"),
        (bar({"softening": COOK_SOFTENING, "stored_share": 0.5}), "abaqus", "soft.stored_share"),
        (bar({"softening": COOK_SOFTENING, "backstress": [[9, 0]]}), "abaqus", "soft.backstress"),
        (bar({"softening": COOK_SOFTENING}), "calculix", "soft.softening"),
        (bar({"rate": COOK_RATE}, strain_rate_per_s=1), "calculix", "soft.rate"),
        (bar({"backstress": [[2e4, 200]]}), "calculix", "γ > 0"),
        (bar({}, {"strain": {"xx": 1e-3}}, {"stress_mpa": {"xx": 9}}), "calculix", "frees"),
        (bar(NO_J2 | {"law": OWN_LAW}), "abaqus", "soft.law"),
        (bar({}), "ansys", "ansys"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_program_cannot_be_told_is_refused(tmp_path, study, program, cause):
    with pytest.raises(InputError, match=cause):
        export(BAR, tmp_path / "a.inp", study, program=program)
    assert not any(tmp_path.iterdir())


def test_crystals_go_to_an_image_but_not_to_a_deck(tmp_path):
    crystal = {"lattice": "fcc", "stiffness_mpa": {"c11": 168e3, "c12": 121e3, "c44": 75e3}}
    study = bar(NO_J2 | {"crystal": crystal}).replace(microstructure={"shape": 4, "grains": 3})
    image = tqc_jax.generate(study)
    with pytest.raises(InputError, match=r"soft\.crystal"):
        export(image, tmp_path / "a.inp", study)
    export(image, tmp_path / "a.vti", study)
    assert to_cell(tmp_path / "a.vti", study).grain == pytest.approx(to_cell(image, study).grain)


def test_what_a_deck_leaves_out_is_said(tmp_path):
    [remark] = export(BAR, tmp_path / "a.inp", bar({"stored_share": 0.5}))
    assert "leaves out stored_share" in remark
    assert remark in (tmp_path / "a.inp").read_text()


@pytest.mark.parametrize("name", ["a.inp", "a.vti", "a.NPY"])
def test_an_export_reads_back(tmp_path, name):
    image, study = problem(phases=(SOFT, ELASTIC, VOID))
    export(image, tmp_path / name, study)
    back = read_image(tmp_path / name)
    assert np.array_equal(back.labels, image)
    assert back.voxel_size_mm == (None if name == "a.NPY" else SIZE)


@pytest.mark.parametrize("name", ["a, b\n*STEP", "Ø相", "x" * 300, "", '"'])
def test_no_name_breaks_the_deck(tmp_path, name):
    image, study = problem(phases=[SOFT | {"name": name, "labels": [n]} for n in (1, 0)])
    export(image, tmp_path / "a.inp", study.replace(name=name))
    lines = (tmp_path / "a.inp").read_text("ascii").splitlines()
    assert sum(line.startswith("*STEP") for line in lines) == 1
    assert max(map(len, lines)) <= 256
    back = read_image(tmp_path / "a.inp")
    assert np.array_equal(to_cell(back, study).phase, 1 - image)
    card = read_card(tmp_path / "a.inp", back.names[1])
    assert study.replace(phase=[card | {"name": "soft"}]).phase[0] == PAPER.phase[0]


def test_nothing_is_replaced_unasked_and_an_input_never(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.ones((2, 2, 2)))
    before = path.read_bytes()
    with pytest.raises(InputError, match="exists"):
        export(problem()[0], path)
    with pytest.raises(InputError, match="is an input"):
        export(path, path, force=True)
    assert path.read_bytes() == before
    export(problem()[0], path, force=True)
    assert np.array_equal(np.load(path), problem()[0])


def test_no_included_file_and_no_card_is_replaced(tqc, tmp_path):
    export(BAR, mesh := tmp_path / "mesh.inp", bar({}))
    export(BAR, card := tmp_path / "card.inp", bar({}))
    (job := tmp_path / "job.inp").write_text("*Include, input=mesh.inp")
    (study := tmp_path / "a.toml").write_text('[[phase]]\nmaterial_file = "card.inp"')
    for out in (mesh, card):
        result = tqc("export", job, "--study", study, "--out", out, "--force")
        assert result.exit_code == 2
        assert "is an input" in result.stderr


def test_an_interrupted_export_leaves_the_old_deck(tmp_path, monkeypatch):
    def interrupt(*_):
        yield "*STEP"
        raise KeyboardInterrupt

    (path := tmp_path / "a.inp").write_text("old")
    monkeypatch.setattr("tqc_jax.abaqus.deck.steps", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export(BAR, path, force=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
