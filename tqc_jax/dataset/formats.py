"""The attributes of datasets of earlier releases, in today's terms. No other module knows those."""

from typing import Any

from tqc_jax.study import Study

_CURVE, _TENSORS = ["increment"], ["increment", "i", "j"]
_OF_FORMAT_1 = {
    **dict.fromkeys(["strain", "stress_mpa", "plastic_work_j", "temperature_rise_k"], _CURVE),
    "phase_work_j": [*_CURVE, "phase"],
}


def completed(stored: dict[str, Any], study: Study) -> dict[str, Any]:
    """A dataset's attributes, with those that its release did not write."""
    results = dict(_OF_FORMAT_1)
    if stored["format"] > 1:
        results |= {"strain_tensor": _TENSORS, "stress_tensor_mpa": _TENSORS}
        results |= {"deformation_gradient": _TENSORS} if study.kinematics == "finite" else {}
        results |= {"time_s": _CURVE} if study.load.has_time else {}
        results |= {"stored_energy_j": _CURVE, "hot_spot_rise_k": [], "share_past_table": []}
    return {"kept": ["work"] if stored["fields"] else [], "results": results} | stored
