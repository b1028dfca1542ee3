import pytest

import tqc_jax
from tqc_jax import InputError, Study, load_study
from tqc_jax.study.file import PACKAGED_NAMES

PHASE = """
[[phase]]
youngs_modulus_mpa = 50000
poisson_ratio = 0.33
hardening = [[40, 0], [48, 0.001]]
density_kg_m3 = 2500
specific_heat_j_kg_k = 500
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
        return load_study(tmp_path / "mine.toml")

    return load


def test_only_a_phase_is_required(load):
    study = load("\ufeff" + PHASE)
    assert (study.name, study.phase[0].name) == ("mine", "phase0")
    assert (study.heat.tqc, study.heat.tqc_slope) == ((0.9, 0.9), 0)
    assert (study.load.component, study.element) == ("xx", "bbar")
    assert study.load.path == pytest.approx([0.0057 * i / 20 for i in range(1, 21)])


@pytest.mark.parametrize(("name", "yield_mpa"), [("paper", 40), ("late-yield", 115)])
def test_packaged_studies_survive_json(name, yield_mpa):
    study = load_study(name)
    assert [phase.hardening[0][0] for phase in study.phase] == [yield_mpa, 3 * yield_mpa]
    assert Study.model_validate_json(study.model_dump_json()) == study


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("poisson_ratio", "poisson_ration", "unknown key .*poisson_ration.* is poisson_ratio"),
        ("hardening = [", "material_fil = [", "nearest known one is material_file"),
        ("50000", "-50000", "youngs_modulus_mpa should be greater than 0"),
        ("50000", '"50000"', "youngs_modulus_mpa should be a valid number"),
        ("50000", "nan", "youngs_modulus_mpa should be a finite number"),
        ("0.33", "0.5", "poisson_ratio should be less than 0.5"),
        ("0.33", "0,33", "not valid TOML.*line 4"),
        ("[48, 0.001]", "[38, 0.001]", "falls from 40 to 38"),
        ("[48, 0.001]", "[48, 0]", "must rise"),
        ("[48, 0.001]", "[48]", r"hardening\[2\]"),
        ("[[40, 0], [48, 0.001]]", "[[0, 40], [0.001, 48]]", "swapped"),
        ("[[40, 0], [48, 0.001]]", "[[0, 0], [40, 0.0008], [48, 0.002]]", "tqc hardening"),
        ("[[40, 0], [48, 0.001]]", "[[4e7, 0]]", "MPa"),
        ("[[40, 0], [48, 0.001]]", '"gone.csv"', "gone.csv: no such file"),
        ("density_kg_m3 = 2500", "", "missing density_kg_m3"),
        ("density_kg_m3 = 2500", "void = true", "a void has no material"),
        ("[[phase]]", "[phase]", "double brackets"),
        ("[[phase]]", "[[phases]]", "nearest known one is phase"),
    ],
)
def test_a_mistake_in_a_phase_is_named(load, old, new, cause):
    with pytest.raises(InputError, match=f"mine.toml.*{cause}"):
        load(PHASE.replace(old, new))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[lode]", "nearest known one is load"),
        ("number = 3", "unknown key number"),
        ("increments = 5", r"increments under \[load\]"),
        ("[load]\ncomponent = 'yx'", "'xx', 'yy'"),
        ("[load]\nincrements = 0", "increments"),
        ("[load]\nstrain = [0.57]\nkinematics = 'small'", "small-strain"),
        ("[load]\nstrain = [30]", "0.01 is 1 %"),
        ("[load]\nstrain = [0, 0.01]", "starts from zero"),
        ("[heat]\ntqc = 1.2", "past 1"),
        ("[heat]\ntqc = 0.95\ntqc_slope = 18.86", "past 1"),
        ("[heat]\ntqc = [0.8, 0.7]", "low to high"),
        ("[heat]\ntqc_slope = 1\n[load]\nstrain = [0.01, 0]", "reverses"),
        ("[microstructure]\nvoxel_size_mm = [1, 2]", "list of 3"),
        (PHASE + "labels = [1]", "every phase or for none"),
    ],
)
def test_a_mistake_elsewhere_is_named(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text + PHASE)


def test_choices_ignore_letter_case(load):
    study = load("load.component = 'XY'\nsolver.element = 'Full'" + PHASE)
    assert (study.load.component, study.element) == ("xy", "full")


def test_max_tqc_lets_beta_pass_1(load):
    assert load("[heat]\ntqc = 1.2\nmax_tqc = 1.5" + PHASE).heat.tqc == (1.2, 1.2)


def test_a_missing_study_names_the_packaged_ones():
    with pytest.raises(InputError, match="late-yield, paper"):
        load_study("papre")


def test_files_beside_the_study_are_resolved_into_it(load, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/soft.csv").write_text("strain (%);stress\n0;40\n0,1;48")
    (tmp_path / "data/soft.inp").write_text(
        "*material,name=a\n*elastic\n5e4,0.33\n*plastic\n40,0\n48,0.001\n*density\n1e-9"
    )
    card = "[[phase]]\nmaterial_file = 'data/soft.inp'\ndensity_kg_m3 = 2500\n"
    assert load(PHASE.replace("[[40, 0], [48, 0.001]]", "'data/soft.csv'")) == load(PHASE)
    assert load(card + "specific_heat_j_kg_k = 500") == load(PHASE)
    with pytest.raises(InputError, match="missing specific_heat_j_kg_k"):
        load(card)


def test_init_writes_a_valid_study_and_never_replaces_one(tqc, tmp_path):
    path = tmp_path / "new.toml"
    assert tqc("init", path).exit_code == 0
    assert tqc_jax.load_study(path).heat.tqc_slope == 0
    path.write_text("mine")
    assert tqc("init", path).exit_code == 2
    assert path.read_text() == "mine"


def test_init_refuses_another_suffix_and_a_missing_folder(tmp_path):
    for name, cause in (("new.csv", ".toml"), ("gone/new.toml", "no folder")):
        with pytest.raises(InputError, match=cause):
            tqc_jax.write_template(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_every_packaged_study_loads_and_the_template_is_none():
    assert {"paper", "late-yield"} <= set(PACKAGED_NAMES)
    assert [load_study(name).name for name in PACKAGED_NAMES] == list(PACKAGED_NAMES)
    with pytest.raises(InputError, match="no study file"):
        load_study("template")


def test_a_study_saved_as_utf_16_is_read(load, tmp_path):
    plain = load(PHASE)
    (tmp_path / "mine.toml").write_text(PHASE, encoding="utf-16", newline="\r\n")
    assert load_study(tmp_path / "mine.toml") == plain


def test_a_tables_columns_and_units_can_be_given(load, tmp_path):
    (tmp_path / "t.csv").write_text("n,A,B\n1,0,0.04\n2,0.1,0.048")
    given = "{file = 't.csv', stress_column = 3, strain_column = 'A', stress_unit = 'GPa', %s}"

    def with_keys(keys):
        return load(PHASE.replace("[[40, 0], [48, 0.001]]", given % keys))

    assert with_keys("strain_unit = '%'") == load(PHASE)
    assert tmp_path / "t.csv" in with_keys("strain_unit = '%'").files
    with pytest.raises(InputError, match=r"unknown key strain_units; .* is strain_unit"):
        with_keys("strain_units = '%'")
    with pytest.raises(InputError, match="strain_unit MPa is no known unit"):
        with_keys("strain_unit = 'MPa'")


def test_hardening_may_be_a_law(load):
    law = "{law = 'Voce', yield_mpa = 40, q_mpa = 8, b = 10}"
    phase = load(PHASE.replace("[[40, 0], [48, 0.001]]", law)).phase[0]
    assert (phase.hardening.q_mpa, phase.description.flow_rows) == (8, None)


def test_a_cards_expansion_needs_time_and_its_tqc_yields_to_a_stored_share(load, tmp_path):
    card = "*material,name=a\n*elastic\n2e5,0.3\n*density\n7.8e-9\n*inelastic heat fraction\n0.8\n"
    (tmp_path / "steel.inp").write_text(card + "*expansion\n1e-5\n*conductivity\n45")
    phase = PHASE + "material_file = 'steel.inp'\n"
    timeless, timed = load(phase), load("load.strain_rate_per_s = 1" + phase)
    assert (timeless.heat_keys, timeless.phase[0].conductivity_w_m_k) == ([], 45)
    assert timed.heat_keys == ["conductivity_w_m_k", "thermal_expansion_per_k"]
    assert (timed.phase[0].tqc, load(phase + "stored_share = 0.5").phase[0].tqc) == (0.8, None)
    (tmp_path / "steel.inp").write_text(card + "*conductivity\n45,20\n30,600")
    assert load(phase).phase[0].conductivity_w_m_k is None
    with pytest.raises(InputError, match="several temperatures"):
        load("load.strain_rate_per_s = 1" + phase)
