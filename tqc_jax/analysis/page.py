"""The report as files: the page, a PNG for each figure, and a CSV for each table."""

import base64
import csv
import importlib.metadata
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from tqc_jax.analysis import figures, findings, influences, mechanics, paper
from tqc_jax.analysis.comparison import Comparison, compare
from tqc_jax.analysis.descriptors import phase_names
from tqc_jax.errors import InputError
from tqc_jax.files.folders import check_folder
from tqc_jax.files.outputs import writing
from tqc_jax.learning.figures.style import png, styled
from tqc_jax.learning.run import HISTORY_COLUMNS, Run, open_run
from tqc_jax.progress import progress_bar

PAGE = "report.html"

Rows = list[dict[str, Any]]
Maker = Callable[[Comparison, mechanics.Views], Figure | None]


def report(
    runs: str | Path | Run | Sequence[str | Path | Run],
    out: str | Path,
    dataset: str | Path | None = None,
) -> Path:
    """Write the report on some runs into the folder `out`, and return the page's path.

    Runs are ranked only against those with the same test set; the first of each such group has its
    errors analysed. `dataset` says where the runs' dataset is, if it has moved.
    """
    several = isinstance(runs, Iterable) and not isinstance(runs, str)
    opened = [open_run(run) for run in (runs if several else [runs])]  # type: ignore[arg-type, union-attr]
    if not opened:
        raise InputError("there are no runs to report on")
    out = check_folder(out)
    _check_names(out, len(opened))

    sections = []
    files: dict[str, bytes] = {}
    tables: dict[str, Rows] = defaultdict(list)
    for number, comparison in enumerate(compare(opened, dataset), start=1):
        own_tables, pictures = _tables(comparison), _pictures(comparison)
        prefix = _prefix(number)
        files |= {f"{prefix}{name}.png": content for name, content in pictures.items()}
        for name, rows in own_tables.items():
            tables[name] += [{"test_set": number, "study": comparison.study.name} | r for r in rows]
        sections.append(
            {
                "comparison": comparison,
                "tables": own_tables,
                "pictures": pictures,
                "prefix": prefix,
                "phase_names": phase_names(comparison.study),
                "differences": paper.study_differences(comparison.study),
            }
        )
    files |= {f"{name}.csv": _csv(rows) for name, rows in tables.items() if rows}
    _write(out, {PAGE: _html(sections, list(files))} | files)
    return out / PAGE


def _of_views(draw: Callable[[mechanics.Views], Figure | None]) -> Maker:
    return lambda _, views: draw(views)


def _of(draw: Callable[..., Figure | None], *more: str) -> Maker:
    return lambda comparison, _: draw(comparison, *more)


# Numbered as in the paper.
_FIGURES = {
    "ranking": _of(figures.ranking),
    "learning-curves": _of(figures.histories),
    "training-size": _of(figures.training_sizes),
    "fig01-hardening": _of(mechanics.hardening),
    "fig02-phases": _of_views(mechanics.Views.phases),
    "fig03-stress": _of_views(mechanics.Views.stress),
    "fig04-displacement": _of_views(mechanics.Views.displacement),
    "fig05-plastic-strain": _of_views(mechanics.Views.plastic_strain),
    "fig06-hard-plastic-strain": _of_views(mechanics.Views.hard_plastic_strain),
    "temperature": _of_views(mechanics.Views.temperature),
    "fig09-parity": _of(figures.parities),
    "fig10-curves": _of(figures.curves),
    "fig11-12-tqc": _of(influences.against, "final_tqc"),
    "fig13-14-hard-fraction": _of(influences.against, "hard_percent"),
    "fig15-centre-distance": _of(influences.against, "centre_gap_mm"),
    "fig16-soft-spread": _of(influences.against, "soft_spread_mm"),
    "fig17-hard-spread": _of(influences.against, "hard_spread_mm"),
    "fig18-scatter-matrix": _of(influences.scatter_matrix),
}
_TABLES = "metrics", "findings", "ranges", "correlations", "descriptors", "predictions", "histories"


def _prefix(number: int) -> str:
    return f"set{number}-" if number > 1 else ""


def _pictures(comparison: Comparison) -> dict[str, bytes]:
    """The figures that this study has."""
    views = mechanics.Views(comparison)
    with styled():
        progress = progress_bar(_FIGURES.items(), desc="report", unit="figure", leave=False)
        return {name: png(figure) for name, make in progress if (figure := make(comparison, views))}


def _tables(comparison: Comparison) -> dict[str, Rows]:
    entries, ids = comparison.entries, comparison.split.test.ids
    computed_k = comparison.computed_k
    return {
        "metrics": comparison.table(),
        "findings": [
            {"claim": f.claim, "measure": f.measure, "value": f.value, "verdict": f.verdict}
            for f in findings.findings(comparison)
        ],
        "ranges": findings.ranges(comparison),
        "correlations": [
            {"name": entry.name} | row
            for entry in entries
            for row in findings.error_correlations(comparison, entry)
        ],
        "descriptors": [
            {"sample": sample} | {k: d.values[row] for k, d in comparison.descriptors.items()}
            for row, sample in enumerate(ids)
        ],
        "predictions": [
            {"sample": sample, "strain": strain, "computed_k": computed_k[row, point]}
            | {f"predicted_k {entry.name}": entry.predicted_k[row, point] for entry in entries}
            for row, sample in enumerate(ids)
            for point, strain in enumerate(comparison.strain[row])
        ],
        "histories": [
            {"name": entry.name} | dict(zip(HISTORY_COLUMNS, row, strict=True))
            for entry in entries
            for row in entry.history
        ],
    }


def _csv(rows: Rows) -> bytes:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            # A spreadsheet would run such text as a formula.
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return "" if value is None or math.isnan(value) else f"{value:.10g}"

    content = io.StringIO()
    names = {name: cell(name) for row in rows for name in row}
    writer = csv.DictWriter(content, names)
    writer.writerow(names)
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    return content.getvalue().encode()


def _html(sections: list[dict[str, Any]], files: list[str]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tqc_jax.analysis", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["number"] = lambda value, form: (
        "–" if value is None or math.isnan(value) else format(value, form)
    )
    page = environment.get_template("page.html.jinja")
    version = importlib.metadata.version("tqc-jax")
    return page.render(sections=sections, files=files, version=version).encode()


def _earlier(out: Path) -> set[str]:
    """The files of a report that the folder holds: its page lists them."""
    page = (out / PAGE).read_text("latin-1") if (out / PAGE).is_file() else ""
    listed = re.search(r'<meta name="tqc-report-files" content="([\w. -]*)">', page)
    return {PAGE, *listed[1].split()} & _names(page.count("<h2 ")) if listed else set()


def _names(sets: int) -> set[str]:
    """All that a report on so many test sets may write."""
    pictures = {f"{_prefix(1 + at)}{name}.png" for at in range(sets) for name in _FIGURES}
    return {PAGE, *pictures, *(f"{name}.csv" for name in _TABLES)}


def _check_names(out: Path, sets: int) -> None:
    if clashes := [name for name in _names(sets) - _earlier(out) if (out / name).exists()]:
        raise InputError(f"{out / min(clashes)} is not part of a report; choose another --out")


def _write(out: Path, files: dict[str, bytes]) -> None:
    """Replace an earlier report, once all the new files are whole."""
    outdated = _earlier(out) - files.keys()
    out.mkdir(parents=True, exist_ok=True)
    with writing(out / PAGE) as page:
        for name, content in files.items():
            page.with_name(name).write_bytes(content)
    for name in outdated:
        (out / name).unlink(missing_ok=True)
