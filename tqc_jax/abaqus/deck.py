"""The periodic problem as an input deck for Abaqus/Standard or CalculiX, in mm, t, s and K."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tqc_jax.abaqus.material import thermal_cards
from tqc_jax.abaqus.problem import DeckProblem, remarks
from tqc_jax.abaqus.steps import Freedoms, freedoms, mean_nodes, steps, volume_mm3
from tqc_jax.abaqus.syntax import row, wrapped

_CORNERS = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
_TEMPERATURE = 11  # its degree of freedom


def write_deck(path: Path, problem: DeckProblem, program: str) -> None:
    """Mesh, materials, periodic equations and steps, of a problem that has passed `check`."""
    grid = tuple(n + 1 for n in problem.phase.shape)
    nodes = np.arange(1, np.prod(grid) + 1).reshape(grid, order="F")
    means = freedoms(problem, nodes.size + 1)
    lines = itertools.chain(
        _heading(problem, program),
        _mesh(problem, nodes),
        _phases(problem, program),
        _equations(problem, nodes, means),
        _temperatures(problem),
        steps(problem, means, program),
    )
    with path.open("w", encoding="ascii") as file:
        file.writelines(f"{line}\n" for line in lines)


def _plain(name: str) -> str:
    """A user's name, cut down to what neither program can take for syntax."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", name))[:40]


def _heading(problem: DeckProblem, program: str) -> Iterator[str]:
    yield "*HEADING"
    yield f"Periodic voxel cell written by tqc-jax for the study {_plain(problem.name)}"
    yield "** Units are mm, t, s, K, N and MPa, so energy is in mJ."
    yield from (f"** {remark}" for remark in remarks(problem, program))
    yield "** The displacements of node MEAN_NORMAL are xx, yy and zz of the mean displacement"
    yield "** gradient, and those of MEAN_SHEAR xy, xz and yz of its symmetric part."
    if "MEAN_SPIN" in mean_nodes(problem):
        yield "** Those of MEAN_SPIN are xy, xz and yz of its skew part."
    yield "** DRIVEN holds the nodes that are loaded."
    stress = "nominal stress" if problem.finite else "stress"
    for component in [problem.component] if problem.component else ["xx", "xy"]:
        volume = row(volume_mm3(problem, component))
        yield f"** Mean {stress} {component} = its reaction / {volume}."


def _mesh(problem: DeckProblem, nodes: np.ndarray) -> Iterator[str]:
    """Nodes and elements, both numbered with x running fastest."""
    yield "*NODE, NSET=GRID"
    hx, hy, hz = problem.voxel_size_mm
    for number, (k, j, i) in enumerate(np.ndindex(nodes.shape[::-1]), start=1):
        yield row(number, i * hx, j * hy, k * hz)
    for number, name in enumerate(mean_nodes(problem), start=nodes.size + 1):
        yield f"*NODE, NSET={name}"
        yield row(number, 0, 0, 0)
    yield f"*ELEMENT, TYPE={'C3D8T' if problem.conducts else 'C3D8'}, ELSET=VOXELS"
    offsets = [int(nodes[corner]) - 1 for corner in _CORNERS]
    for number, first in enumerate(nodes[:-1, :-1, :-1].ravel("F").tolist(), start=1):
        yield ", ".join(map(str, [number, *(first + offset for offset in offsets)]))


def _phases(problem: DeckProblem, program: str) -> Iterator[str]:
    for index, phase in problem.phases.items():
        # The number comes back as the label when the deck is read as an image.
        label = min((n for n in phase["labels"] or () if n >= 0), default=index)
        name = f"LABEL{label}_{_plain(phase['name']).upper()}".rstrip("_")
        yield f"*ELSET, ELSET={name}"
        yield from wrapped(np.flatnonzero(problem.phase.ravel("F") == index) + 1, 16)
        yield f"*SOLID SECTION, ELSET={name}, MATERIAL={name}"
        yield f"*MATERIAL, NAME={name}"
        yield from problem.laws[index].abaqus_card(phase, problem, program)
        yield from thermal_cards(phase, problem.laws[index].is_plastic, problem)


def _equations(problem: DeckProblem, nodes: np.ndarray, means: Freedoms) -> Iterator[str]:
    """u(x + L) − u(x) − H·L = 0 and T(x + L) − T(x) = 0, which tie each node of a far face to one
    that is on none."""
    shape = np.array(problem.phase.shape)
    lengths = shape * problem.voxel_size_mm
    gradient = [[_terms(i + j, means) for j in "xyz"] for i in "xyz"]
    far = np.ones(nodes.shape, bool)
    far[:-1, :-1, :-1] = False
    yield "*EQUATION"
    for index in np.argwhere(far):
        node, image = nodes[tuple(index)], nodes[tuple(index % shape)]
        crossed = np.flatnonzero(index == shape).tolist()
        for i in range(3):
            terms = [(node, i + 1, 1.0), (image, i + 1, -1.0)]
            terms += [(n, d, -sign * lengths[j]) for j in crossed for n, d, sign in gradient[i][j]]
            yield str(len(terms))
            yield from wrapped(np.array(terms), 12)  # at most four terms a line
        if problem.conducts:
            yield from ["2", row(node, _TEMPERATURE, 1, image, _TEMPERATURE, -1)]


def _terms(component: str, means: Freedoms) -> list[tuple[int, int, int]]:
    """Hᵢⱼ = Sᵢⱼ + Wᵢⱼ as a sum of displacements: node, direction and sign of each."""
    upper = "".join(sorted(component))
    terms = [(*means[upper], 1)]
    if upper != upper[::-1] and upper[::-1] in means:
        terms.append((*means[upper[::-1]], 1 if component == upper else -1))
    return terms


def _temperatures(problem: DeckProblem) -> Iterator[str]:
    if problem.thermal_keys:
        yield "*PHYSICAL CONSTANTS, ABSOLUTE ZERO=0"
        yield "*INITIAL CONDITIONS, TYPE=TEMPERATURE"
        yield f"GRID, {row(problem.heat['initial_temperature_k'])}"
