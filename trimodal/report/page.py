"""Writing the report: one page that needs nothing else, with its figures and tables also as files."""

from itertools import groupby
from pathlib import Path

import jinja2

from trimodal.files import begins_with, refuse_to_overwrite, write_atomically
from trimodal.markup import latex_table
from trimodal.report import citations, clinical, descriptives, methods, systems
from trimodal.report.content import Picture, Run, Section, Table, cell
from trimodal.report.flags import MINOR
from trimodal.report.shareable.view import EXPORTED, ON_THE_PAGE_ONLY, Shareable
from trimodal.report.verdicts import headline
from trimodal.report.words import metric_name
from trimodal.tables import write_table

_OTHER_PARTS = (
    *("primary", "systems", "fusion", "subsets", "missing", "degraded"),
    *("roc", "precision_recall", "coverage_by_condition", systems.PREDICTED_AGAINST_TRUE),
)
"""Figures and tables that are not named after a table of the run."""
_HEADER = "% Written by trimodal with the report, and replaced whenever that is written again. Edit a copy.\n"


def write_page(view: Shareable, folder: Path, with_parts: bool = False) -> Path:
    """Write `report.html`; `with_parts`, also each figure and table as a file."""
    run = Run(**vars(view))
    text = methods.methods_text(run)
    sections = [
        section for section in _sections(run, text) if section.parts or section.headed or any(section.paragraphs)
    ]
    if with_parts:
        _write_methods(text, folder)
        _write_parts([part for section in sections for part in section.parts], folder)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("trimodal.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template("page.html").render(
        info=run.info,
        headline=_headline(run),
        verdict=_face_verdict(run),
        is_from_first_release=run.is_from_first_release,
        minor=MINOR,
        lost=run.lost_recordings,
        sections=sections,
        rows_of=_rows_of,
    )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _write_methods(text: dict[str, str], folder: Path) -> None:
    paragraphs = [f"\\paragraph{{{heading}}}\n{citations.as_latex(body)}\n" for heading, body in text.items()]
    files = {"methods.tex": "\n".join(paragraphs), "references.bib": citations.bibtex(text.values())}
    for name, content in files.items():
        refuse_to_overwrite(folder / name, "from an earlier report", begins_with(_HEADER.encode()))
        write_atomically(folder / name, f"{_HEADER}\n{content}")


def _write_parts(parts: list[Table | Picture], folder: Path) -> None:
    """An earlier release's report may have left files that this one withholds, so those go first."""
    for name in (*EXPORTED, *ON_THE_PAGE_ONLY, *_OTHER_PARTS):
        for file in (f"figures/{name}.svg", f"tables/{name}.csv", f"tables/{name}.tex"):
            (folder / file).unlink(missing_ok=True)
    for part in parts:
        if isinstance(part, Picture):
            write_atomically(folder / "figures" / f"{part.name}.svg", part.svg)
        else:
            write_table(part.cells, folder / "tables" / f"{part.name}.csv")
            latex = latex_table(list(part.cells), part.cells.to_numpy().tolist(), part.caption)
            write_atomically(folder / "tables" / f"{part.name}.tex", latex)


def _sections(run: Run, text: dict[str, str]) -> list[Section]:
    return [
        descriptives.participants_section(run),
        systems.scores_section(run),
        descriptives.baselines_section(run),
        descriptives.visits_section(run),
        systems.increments_section(run),
        systems.fusion_section(run),
        systems.failures_section(run),
        clinical.clinical_section(run),
        clinical.shortcuts_section(run),
        clinical.subgroups_section(run),
        clinical.coverage_section(run),
        *systems.further_sections(run),
        clinical.people_section(run),
        methods.methods_section(text),
        methods.checklist_section(run, text),
        methods.withheld_section(run),
    ]


def _headline(run: Run) -> list[tuple[str, str, str]]:
    rows = {
        metric: run.scores(metric).reindex([run.primary])[["value", "low", "high"]].astype(float).iloc[0]
        for metric in run.headline_metrics
    }
    return [
        (metric_name(metric), cell(row["value"], 2), f"{cell(row['low'], 2)} to {cell(row['high'], 2)}")
        for metric, row in rows.items()
    ]


def _face_verdict(run: Run) -> str:
    rows = run.tables["increments"].query("modality == 'face' and baseline == 'rest'")
    return headline(rows.iloc[0].to_dict()) if len(rows) else ""


def _rows_of(section: Section) -> list[tuple[str, list[Table | Picture]]]:
    """The parts in runs of one sort, so that small pictures can stand side by side."""

    def sort(part: Table | Picture) -> str:
        return "tables" if isinstance(part, Table) else "wide" if part.wide else "small"

    return [(name, list(parts)) for name, parts in groupby(section.parts, sort)]
