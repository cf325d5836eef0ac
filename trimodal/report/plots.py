"""The report's figures on a user's own axes, from a result's full tables."""

import matplotlib
from matplotlib.axes import Axes

from trimodal.errors import UserError, suggest
from trimodal.report import clinical, figures, systems
from trimodal.report.content import Picture, Run
from trimodal.report.shareable.cohort import Tables
from trimodal.report.shareable.view import in_todays_layout
from trimodal.run_info import RunInfo
from trimodal.stats.scoring import observed_rows


def drawings(info: RunInfo, tables: Tables) -> dict[str, figures.Drawing]:
    run = Run(info, in_todays_layout(info, tables), 0, [], False)
    sections = [
        systems.scores_section(run),
        systems.increments_section(run),
        systems.failures_section(run),
        clinical.clinical_section(run),
        clinical.subgroups_section(run),
        clinical.coverage_section(run),
        *systems.further_sections(run),
    ]
    found = {part.name: part.drawing for one in sections for part in one.parts if isinstance(part, Picture)}
    if systems.PREDICTED_AGAINST_TRUE in found and "predictions" in tables:
        rows = observed_rows(tables["predictions"], run.primary)
        means = rows.groupby(["participant", "session"])[["label", "prediction"]].mean().dropna()
        found[systems.PREDICTED_AGAINST_TRUE] = figures.predicted_against_true(means["label"], means["prediction"])
    return found


def plot(info: RunInfo, tables: Tables, figure: str, ax: Axes | None, panel: str | None) -> Axes:
    found = drawings(info, tables)
    if figure not in found:
        raise UserError(f"figure: this run has no figure '{figure}'. {suggest(figure, found)}")
    drawing = found[figure]
    panel = next(iter(drawing.panels)) if panel is None else panel
    if panel not in drawing.panels:
        raise UserError(f"panel: the figure '{figure}' has no panel '{panel}'. {suggest(panel, drawing.panels)}")
    if ax is None:
        from matplotlib import pyplot  # which chooses a window system, so only where no axes are given

        _, ax = pyplot.subplots(figsize=(max(drawing.size[0], 4.8), max(drawing.size[1], 3.6)), layout="constrained")
    with matplotlib.rc_context({"text.parse_math": False}):
        drawing.panels[panel](ax, True)
        if drawing.shared_legend:
            ax.legend(ax.lines[-len(drawing.shared_legend) :], drawing.shared_legend)
    return ax
