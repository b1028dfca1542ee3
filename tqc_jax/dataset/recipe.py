"""What decides a dataset's values. It is fixed when the dataset begins."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from tqc_jax.dataset import formats
from tqc_jax.errors import InputError
from tqc_jax.files.differences import Difference, differences
from tqc_jax.study import Study

FORMAT = 2
# What can be kept of each voxel's final state, as keys of `Solution.fields`.
FIELDS = {
    "work": ("plastic_work_j",),
    "temperature": ("temperature_rise_k",),
    "stress": ("von_mises_mpa", "stress_mpa"),
}


class Recipe(NamedTuple):
    study: Study
    seed: int
    engine: str
    fields: tuple[str, ...] = ()  # keys of FIELDS, or the laws' fields
    sources: list[str] | None = None  # of the images; None for generated microstructures
    results: dict[str, Any] | None = None  # the stored quantities' axes, by name
    format: int = FORMAT

    @classmethod
    def from_attributes(cls, stored: dict[str, Any]) -> Self:
        study = Study.from_stored(stored["study"])
        own = formats.completed(stored, study) | {"study": study}
        return cls._make(tuple(own["kept"]) if key == "fields" else own[key] for key in cls._fields)

    def attributes(self) -> dict[str, Any]:
        """As the dataset's group holds it."""
        plain = {"study": self.study.to_stored(), "fields": bool(self.fields)}
        return self._asdict() | plain | {"kept": list(self.fields)}

    def changes(self, wanted: "Recipe") -> list[Difference]:
        """What keeps a dataset of this recipe from being continued as `wanted`.

        The study may have another name, or conductivities that the load leaves idle. One list of
        images may go on after the other's end.
        """
        shared = min(len(self.sources or ()), len(wanted.sources or ())) or None

        def decisive(recipe: Recipe) -> dict[str, Any]:
            keys: dict[str, Any] = recipe.attributes() | {"format": None, "results": None}
            keys["study"]["name"] = None
            for phase in () if recipe.study.conducts else keys["study"]["phase"]:
                phase["conductivity_w_m_k"] = None
            # The images come first: a difference in them also shows in the study that they give.
            del keys["sources"]
            return {"sources": recipe.sources and recipe.sources[:shared]} | keys

        return differences(decisive(self), decisive(wanted))


def kept_fields(fields: bool | str | Iterable[str], study: Study) -> tuple[str, ...]:
    """The fields to store: those named, the work, and temperatures that do not follow from it."""
    if not fields:
        return ()
    named = fields.split(",") if isinstance(fields, str) else fields
    kept = {"work"}
    if isinstance(named, Iterable):
        kept |= {str(name).strip().lower() for name in named}
    known = [*FIELDS, *study.law_fields]
    if unknown := kept - {name.lower() for name in known}:
        raise InputError(f"there is no field {min(unknown)!r} to keep, only {', '.join(known)}")
    if study.heat_keys:
        kept.add("temperature")
    return tuple(name for name in known if name.lower() in kept)
