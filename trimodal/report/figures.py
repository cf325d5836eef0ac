"""The kinds of figure. Each can be written as SVG, and each of its panels can be drawn on any axes."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

PRIMARY, OTHER, CAUTION, FAINT = "#0b5cad", "#3d4652", "#b4530a", "#9aa3ad"
_SERIES = (PRIMARY, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", OTHER)
"""Safe for colour blindness."""
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_STYLE: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "trimodal",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.titlesize": 9,
    "xtick.color": OTHER,
    "ytick.color": OTHER,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_INCHES_A_LETTER = 0.068
_WIDE = 8.4
_SMALL = (3.5, 3.1), (0.62, 0.5, 0.15, 0.12)


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        yield


@dataclass(frozen=True)
class Drawing:
    panels: Mapping[str, Callable[[Axes, bool], None]]
    """Each draws itself, and is told whether it is the first of its row, which carries the row's labels."""
    size: tuple[float, float]
    margins: tuple[float, float, float, float]
    """Left, bottom, right and top, in inches. They are fixed, since measuring text takes most of matplotlib's time."""
    columns: int = 1
    shared_legend: Sequence[str] = ()

    def svg(self) -> str:
        text = io.StringIO()
        with drawing():
            figure, axes = _figure(*self.size, self.margins, self.columns, -(-len(self.panels) // self.columns))
            for position, (ax, draw) in enumerate(zip(axes, self.panels.values(), strict=False)):
                draw(ax, position % self.columns == 0)
                if position < len(self.panels) - self.columns:
                    ax.set_xlabel("")
            for ax in axes[len(self.panels) :]:
                ax.remove()
            if names := self.shared_legend:
                figure.legend(axes[0].lines, names, loc="upper center", ncols=min(len(names), 6))
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]


def forest(
    labels: Sequence[str], panels: Mapping[str, tuple[pd.DataFrame, float | None]], colours: Sequence[str]
) -> Drawing:
    """A row for each label. A panel has `value`, `low` and `high` for each, and a reference line."""

    def draw(title: str, ax: Axes, first: bool) -> None:
        (values, reference), rows = panels[title], np.arange(len(labels))
        if reference is not None:
            ax.axvline(reference, color=FAINT, linewidth=0.8, linestyle="--")
        ax.hlines(rows, 0, 1, transform=ax.get_yaxis_transform(), color="#eef0f3", linewidth=0.8, zorder=0)
        ax.hlines(rows, values["low"].astype(float), values["high"].astype(float), colors=colours, linewidth=1.5)
        ax.scatter(values["value"].astype(float), rows, c=colours, s=22, zorder=3)
        ax.set(xlabel=title, ylim=(len(labels) - 0.4, -0.6), yticks=[])
        ax.spines["left"].set_visible(False)
        if first:
            for row, (label, colour) in enumerate(zip(labels, colours, strict=True)):
                ax.text(-0.03, row, label, transform=ax.get_yaxis_transform(), ha="right", va="center", color=colour)

    left = min(0.3 + _INCHES_A_LETTER * max(map(len, labels)), 5)
    size = max(_WIDE, left + 4.5), 0.62 + 0.22 * len(labels)
    return Drawing({title: partial(draw, title) for title in panels}, size, (left, 0.5, 0.15, 0.1), len(panels))


def curves(
    series: Mapping[str, tuple[Any, Any]],
    labels: tuple[str, str],
    guide: tuple[Any, Any] | None = None,
    band: tuple[Any, Any, Any] | None = None,
    marked: bool = False,
    **limits: Any,
) -> Drawing:
    """Lines of (x, y) over a dashed guide. `band` is (x, low, high) of the first."""

    def draw(ax: Axes, _: bool) -> None:
        if guide:
            ax.plot(*guide, color=FAINT, linewidth=0.8, linestyle="--")
        if band and marked:
            ax.vlines(*band, color=PRIMARY, linewidth=1)
        elif band:
            ax.fill_between(*band, color=PRIMARY, alpha=0.14, linewidth=0)
        _lines(ax, series, marked)
        ax.set(xlabel=labels[0], ylabel=labels[1], **limits)
        if len(series) > 1:
            ax.legend(ax.lines[-len(series) :], list(series), loc="best")

    return Drawing({labels[1]: draw}, *_SMALL)


def predicted_against_true(true: pd.Series, predicted: pd.Series, limits: Sequence[pd.Series] = ()) -> Drawing:
    """Points on one scale, around the diagonal. `limits` are the low and high ends of a bar for each true value."""

    def draw(ax: Axes, _: bool) -> None:
        values = pd.concat([true, predicted, *limits])
        span = [values.min(), values.max()]
        ax.plot(span, span, color=FAINT, linewidth=0.8, linestyle="--")
        if limits:
            ax.hlines(predicted, limits[0], limits[1], color=PRIMARY, linewidth=1)
        ax.scatter(true, predicted, color=PRIMARY, s=16, alpha=1 if limits else 0.6, linewidths=0, zorder=3)
        ax.set(xlabel="true score", ylabel="predicted score")

    return Drawing({"predicted score": draw}, *_SMALL)


def small_multiples(panels: Mapping[str, Mapping[str, tuple[Any, Any]]], labels: tuple[str, str]) -> Drawing:
    """A panel of lines for each title, on one scale."""
    heights = np.concatenate([y for series in panels.values() for _, y in series.values()]).astype(float)
    names = list(dict.fromkeys(name for series in panels.values() for name in series))

    def draw(title: str, ax: Axes, first: bool) -> None:
        _lines(ax, {name: panels[title].get(name, ([], [])) for name in names}, True)
        ax.set(title=title, xticks=[0, 0.5, 1], xlim=(-0.05, 1.05), xlabel=labels[0], ylabel=labels[1] if first else "")
        if np.isfinite(heights).any():
            ax.set_ylim(np.nanmin(heights) - 0.03, np.nanmax(heights) + 0.03)

    columns = 4
    size = _WIDE, 0.6 + 1.85 * -(-len(panels) // columns)
    return Drawing({title: partial(draw, title) for title in panels}, size, (0.62, 0.5, 0.1, 0.65), columns, names)


def presence_grid(present: pd.DataFrame, scores: pd.DataFrame, higher_is_better: bool) -> Drawing:
    """A row for each pattern: dots for the modalities that it has, and a shaded score for each rule."""
    dots, values = present.to_numpy(), scores.to_numpy(dtype=float)
    edges = np.r_[0, np.cumsum([max(len(name), 5) + 2 for name in (*present, *scores)])]
    middles, rows = (edges[:-1] + edges[1:]) / 2, np.arange(len(present))
    shades = values if higher_is_better else -values
    low, high = (np.nanmin(shades), np.nanmax(shades)) if np.isfinite(shades).any() else (0, 1)
    style: dict[str, Any] = {"vmin": low, "vmax": low + 2 * (high - low) + 1e-9, "cmap": "Blues", "edgecolors": "white"}

    def draw(ax: Axes, _: bool) -> None:
        ax.pcolormesh(edges[dots.shape[1] :], np.r_[rows, len(rows)] - 0.5, shades, **style)
        x, y = np.meshgrid(middles[: dots.shape[1]], rows)
        ax.scatter(x, y, s=42, facecolors=np.where(dots, OTHER, "white").ravel(), edgecolors=FAINT)
        inches = ax.bbox.width / ax.figure.dpi
        crowded = inches < min(_WIDE - 0.5, edges[-1] * _INCHES_A_LETTER * matplotlib.rcParams["font.size"] / 9)
        placing: dict[str, Any] = {"rotation": 90, "va": "bottom"} if crowded else {"va": "center"}
        for middle, name in zip(middles, (*present, *scores), strict=True):
            ax.text(middle, -0.6 if crowded else -1.05, name, ha="center", weight="bold", **placing)
        for (row, column), value in np.ndenumerate(values):
            text = "" if np.isnan(value) else f"{value:.2f}"
            ax.text(middles[dots.shape[1] + column], row, text, ha="center", va="center")
        ax.set(xlim=(0, edges[-1]), ylim=(len(rows) - 0.5, -1.6))
        ax.axis("off")

    return Drawing({"scores": draw}, (_WIDE, 0.4 + 0.25 * len(present)), (0.1, 0.05, 0.1, 0.05))


def _lines(ax: Axes, series: Mapping[str, tuple[Any, Any]], marked: bool) -> None:
    marker = "o" if marked else ""
    for position, ((x, y), colour, dashes) in enumerate(zip(series.values(), cycle(_SERIES), cycle(_DASHES))):
        width, layer = (1.2, 2) if position else (2, 3)  # the first is thicker, and on top
        ax.plot(x, y, color=colour, linestyle=dashes, linewidth=width, marker=marker, markersize=3.5, zorder=layer)


def _figure(
    width: float, height: float, margins: tuple[float, float, float, float], columns: int, rows: int
) -> tuple[Figure, list[Axes]]:
    """Inches; the margins are left, bottom, right and top."""
    left, bottom, right, top = margins
    box = {"left": left / width, "bottom": bottom / height, "right": 1 - right / width, "top": 1 - top / height}
    figure = Figure((width, height))
    grid = figure.subplots(
        rows, columns, squeeze=False, gridspec_kw={**box, "wspace": 0.1 + 0.05 * columns, "hspace": 0.6}
    )
    for ax in grid.flat:
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    return figure, list(grid.flat)
