import json

import numpy as np
import pytest

from tqc_jax import InputError, Study

VOCE = {"law": "voce", "yield_mpa": 300, "q_mpa": 100, "b": 10}
STEEL = {
    "youngs_modulus_mpa": 2e5,
    "poisson_ratio": 0.3,
    "hardening": VOCE,
    "density_kg_m3": 7850,
    "specific_heat_j_kg_k": 460,
}
CUBIC = {"lattice": "fcc", "stiffness_mpa": {"c11": 168e3, "c12": 121e3, "c44": 75e3}}
PERZYNA = {"law": "perzyna", "viscous_mpa": 100, "exponent": 2}


def study_of(ferrite=(), **sections):
    phases = [STEEL | {"name": "ferrite"} | dict(ferrite), STEEL | {"name": "hard"}]
    return Study.of({"name": "steel", "phase": phases, **sections})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"hardening": {"law": "ludwik"}}, 'hardening must be .*"voce"'),
        ({"hardening": {"yield_mpa": 300}}, 'hardening must be .*law = "voce"'),
        ({"hardening": VOCE | {"q": 1}}, r"unknown key phase\[1\].hardening.q;"),
        ({"hardening": VOCE | {"n": 1}}, "hardening.n; the nearest known one is (?!n$)"),
        ({"hardening": {"law": "swift", "k_mpa": 700, "n": 0.2}}, "hardening.p0 is missing"),
        ({"hardening": VOCE | {"q_mpa": -300}}, "saturated stress"),
        ({"hardening": VOCE | {"yield_mpa": 3e8}}, "both are in MPa"),
        ({"backstress": [20000, 200]}, r"backstress\[1\] should be a valid list"),
        ({"backstress": [[20000, -1]]}, r"backstress\[1\]\[2\] should be greater"),
        ({"backstress": [[1, 1]], "hardening": None}, "backstress acts on plastic flow"),
        ({"rate": PERZYNA}, "ferrite.rate needs a load with time"),
        ({"rate": 0.01}, "rate must be a table with law"),
        ({"softening": [[1, 400], [0.5, 300]]}, "temperature in K rising"),
        ({"softening": {"law": "johnson-cook", "m": 1, "melting_k": 200}}, "above reference_k"),
        ({"tqc": 0.9, "stored_share": 0.5}, "not both"),
        ({"tqc": [[0.5, 0], [1.2, 0.1]]}, "would reach 1.2"),
        ({"stored_share": 50}, "stored_share should be less than or equal to 1"),
        ({"thermal_expansion_per_k": 12}, "such as 12e-6"),
        ({"density_kg_m3": 7.85e-9}, "kg/m³"),
        ({"density_kg_m3": 7.85}, "kg/m³"),
        ({"crystal": CUBIC}, "`crystal` takes the place of youngs_modulus_mpa"),
        ({"crystal": CUBIC | {"lattice": "hcp"}}, "c13 and c33"),
        ({"crystal": CUBIC | {"initial_mpa": 30}}, "slip also needs saturation_mpa"),
        ({"law": "voce"}, "goes under `hardening`"),
    ],
)
def test_a_mistake_in_a_phases_physics_is_named(keys, cause):
    with pytest.raises(InputError, match=cause):
        study_of(keys)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"load": {"strain": 0.01, "step": [{"strain": {"xx": 0.01}}]}}, "either"),
        ({"load": {"step": [{"strain": {"xx": 0.01}, "stress_mpa": {"xx": 1}}]}}, "controls one"),
        ({"load": {"step": [{"strain": {"yx": 0.01}}]}}, r"unknown key load.step\[1\].strain.yx"),
        ({"load": {"step": [{"duration_s": 1}, {}]}}, "step 2 needs a duration_s"),
        ({"load": {"step": [{"deformation_gradient": {}}], "kinematics": "small"}}, "finite"),
        ({"load": {"strain": 0.01, "cycles": 2}}, "from cycle to cycle"),
        ({"load": {"strain": [0.01, 0], "cycles": 10**9}}, "more than 100000 increments"),
        ({"heat": {"loss_time_s": 30}}, "loss_time_s needs a load with time"),
        ({"heat": {"initial_temperature_k": -20}}, "initial_temperature_k should be greater"),
        (
            {"ferrite": {"conductivity_w_m_k": 45}, "load": {"strain_rate_per_s": 1}},
            "conductivity_w_m_k for hard too",
        ),
    ],
)
def test_a_mistake_in_the_load_or_heat_is_named(sections, cause):
    with pytest.raises(InputError, match=cause):
        study_of(**sections)


def test_replace_takes_a_section_a_phase_or_a_dotted_name():
    study = study_of({"backstress": [[2e4, 200]]})
    changed = study.replace(
        {"ferrite.hardening.yield_mpa": np.float32(350), "ferrite.backstress.0.1": 50},
        load={"component": "xy"},
        hard={"hardening": np.array([[900.0, 0]])},
    )
    assert changed.phase[0].hardening.model_dump() == VOCE | {"yield_mpa": 350}
    assert (changed.phase[0].backstress, changed.phase[1].hardening) == (((2e4, 50),), ((900, 0),))
    assert (changed.load.component, changed.load.strain) == ("xy", study.load.strain)
    assert study == study_of({"backstress": [[2e4, 200]]})


def test_replace_exchanges_whole_laws_and_kinds_of_load():
    swift = {"law": "swift", "k_mpa": 700, "p0": 0.004, "n": 0.2}
    study = study_of().replace(ferrite={"hardening": swift}, load={"step": [{"duration_s": 1}]})
    assert (study.phase[0].hardening.model_dump(), study.load.strain) == (swift, ())
    assert study.replace(load={"strain": 0.01}).load.step == ()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lode": {"strain": 0.1}}, "lode names no section or phase"),
        ({"load": {"strian": 0.1}}, "nearest known one is strain"),
        ({"load": {"increments": "many"}}, "increments should be a valid integer"),
        ({"load": 5}, "load should be a valid dictionary"),
        ({"ferrite.hardening.yield": 1}, "nearest known one is yield_mpa"),
        ({"ferrite.backstress.0.1": 1}, "nothing named"),
        ({"ferrite.poisson_ratio.x": 1}, "nothing named"),
        ({"load.strain.first": 1}, "nothing named"),
        ({"phase.7.poisson_ratio": 0.2}, "nothing named"),
        ({"ferrite.poisson_ratio": 0.5}, "less than 0.5"),
        ({"ferrite.youngs_modulus_mpa": 2.1e11}, "MPa, not Pa"),
        ({"ferrite.youngs_modulus_mpa": 210}, "both are in MPa"),
    ],
)
def test_replace_names_a_bad_key_or_value(changes, cause):
    with pytest.raises(InputError, match=cause):
        study_of().replace(changes)


@pytest.mark.parametrize(
    ("modulus", "hardening", "density"),
    [(2000, [[60, 0]], 1200), (1.5, None, 1100), (5, [[0.2, 0]], 30), (1e9, None, 3900)],
    ids=["polymer", "rubber", "foam", "near-rigid particle"],
)
def test_unusual_materials_pass(modulus, hardening, density):
    keys = {"youngs_modulus_mpa": modulus, "hardening": hardening, "density_kg_m3": density}
    assert study_of().replace(ferrite=keys).phase[0].youngs_modulus_mpa == modulus


def test_the_differential_coefficient_is_held_to_max_tqc():
    """The integral β is 0.88 here, but 136 % of the last increment's work would become heat."""
    heat = {"tqc": 0.4, "tqc_slope": 6}
    with pytest.raises(InputError, match=r"differential .* 1\.36"):
        study_of().replace(heat=heat, load={"strain": 0.2})
    assert study_of().replace(heat=heat, load={"strain": 0.1}).heat.tqc_slope == 6


def test_a_study_is_stored_as_json_with_its_kinematics():
    load = {"step": [{"strain": {"xx": 0.3}, "duration_s": 1}], "cycles": 2}
    study = study_of({"rate": PERZYNA, "tqc": [[0.5, 0], [0.9, 0.1]]}, load=load)
    stored = Study.from_stored(json.loads(json.dumps(study.to_stored())))
    assert stored == study
    assert (stored.load.kinematics, stored.kinematics, stored.element) == (None, "finite", "bbar")


def test_a_stored_study_opens_as_it_was_solved():
    data = study_of().to_stored()
    data["load"] = {"strain": [0.2]}
    data["heat"] = {"tqc": 0.4, "tqc_slope": 6}
    data["phase"][0]["youngs_modulus_mpa"] = 2.1e11
    stored = Study.from_stored(data)
    assert stored.kinematics == "small"
    assert stored.replace(solver={"tolerance": 1e-6}).phase == stored.phase
    with pytest.raises(InputError, match="not Pa"):
        stored.replace(load={"strain": 0.01})
