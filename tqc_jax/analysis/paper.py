"""What Nikolić & Čanađija (2025) report, and whether a run can be compared with it."""

from tqc_jax.files.differences import differences
from tqc_jax.learning.cnn.specs import PROTOCOL
from tqc_jax.learning.settings import Settings
from tqc_jax.study import Study, voxel_size
from tqc_jax.study.file import load_study

TRAINING_SAMPLES = 2431

_COLUMNS = ("mse_k2", "rmse_k", "max_relative_error", "minutes", "max_error_k", "mean_error_k")
# Table 1. Section 3.2 gives CNN1's RMSE to more digits, and its largest and mean error.
_ROWS = {
    "cnn1": (1.94e-5, 4.353e-3, 0.06, 68, 0.012, 5.87e-5),
    "cnn2": (2.97e-5, 0.005, 0.2, 54),
    "cnn3": (0.01, 0.094, 4.0, 42),
    "cnn4": (6.52e-5, 0.007, 0.5, 52),
    "cnn5": (0.03, 0.17, 14.0, 38),
    "cnn6": (0.07, 0.26, 20.0, 28),
}
RESULTS = {model: dict(zip(_COLUMNS, row, strict=False)) for model, row in _ROWS.items()}


def study_differences(study: Study) -> list[str]:
    """The parts of a dataset's study that are not the paper's, whatever it is called."""

    def parts(study: Study) -> dict[str, object]:
        return {
            "microstructures": study.microstructure.model_dump(exclude={"voxel_size_mm"}),
            "voxels": voxel_size(study),
            "load": study.load.model_dump() | {"kinematics": study.kinematics},
            "heat": study.heat.model_dump(exclude={"max_tqc"}),
            "phases": [phase.model_dump(exclude={"name"}) for phase in study.phase],
            "varied parameters": study.vary,
        }

    paper = parts(load_study("paper"))
    return [name for name, part in parts(study).items() if differences(part, paper[name])]


def departures(study: Study, settings: Settings, train_size: int) -> list[str]:
    """Why a CNN's errors cannot be compared with the paper's; nothing if they can."""
    if study_differences(study):
        return ["another study"]
    ours = settings._replace(seed=PROTOCOL.seed)._asdict() | {"training_samples": train_size}
    theirs = PROTOCOL._asdict() | {"training_samples": TRAINING_SAMPLES}
    return [
        f"{name.replace('_', ' ')} {own:g}, not {reported:g}"
        for name, own, reported in differences(ours, theirs)
    ]
