"""Writing an image for other programs: a finite-element deck, VTK image data or a NumPy array."""

from pathlib import Path

from tqc_jax.abaqus.deck import write_deck
from tqc_jax.abaqus.problem import DeckProblem, DeckStep, check, remarks
from tqc_jax.files.outputs import Kind, Output, check_outputs, writing
from tqc_jax.images import Cell, ImageLike, as_image, to_cell
from tqc_jax.images.image import count_labels
from tqc_jax.images.writer import write_image
from tqc_jax.study import Study
from tqc_jax.study.file import load_study

EXPORT = Kind("an export", (".inp", ".vti", ".npy"))


def export(
    image: ImageLike,
    out: str | Path,
    study: Study | str | Path = "paper",
    *,
    force: bool = False,
    program: str = "abaqus",
) -> list[str]:
    """Write `out`: .inp is the whole problem as a deck; .vti and .npy hold the image's labels.

    A deck serves both "abaqus" and "calculix" where they agree, and otherwise `program`. Returns
    remarks on where it is not quite the study. An existing file is replaced only with `force`, and
    one that the image or the study was read from never.
    """
    wanted = Output(out, EXPORT, force)
    check_outputs(wanted, inputs=[path for path in (image, study) if isinstance(path, str | Path)])
    image, study = as_image(image), load_study(study)
    check_outputs(wanted, inputs=[*image.files, *study.files])
    if Path(out).suffix.lower() != ".inp":
        with writing(out) as scratch:
            write_image(scratch, image, study)
        return []
    problem = _problem(to_cell(image, study), study)
    check(problem, program)
    with writing(out) as scratch:
        write_deck(scratch, problem, program)
    return list(remarks(problem, program))


def _problem(cell: Cell, study: Study) -> DeckProblem:
    data, load = study.to_data(), study.load
    legs = [
        DeckStep(
            step.strain.given,
            step.stress_mpa.given,
            None if step.deformation_gradient is None else step.deformation_gradient.given,
            increments,
            duration_s,
        )
        for step, increments, duration_s in load.legs
    ]
    return DeckProblem(
        study.name,
        cell.phase,
        cell.voxel_size_mm,
        {index: data["phase"][index] for index in count_labels(cell.phase)},
        {index: study.phase[index].description for index in count_labels(cell.phase)},
        legs,
        None if load.step else load.component,
        study.kinematics == "finite",
        data["heat"],
        study.conducts,
    )
