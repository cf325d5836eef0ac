"""What a report is made of, and how its numbers are written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from trimodal.markup import figure
from trimodal.names import OBSERVED
from trimodal.report.shareable.view import Shareable

if TYPE_CHECKING:
    from trimodal.report.figures import Drawing

UNDEFINED = "–"


class Run(Shareable):
    """The shareable view of a run, as the report reads it."""

    @property
    def primary(self) -> str:
        return self.info["primary"]

    @property
    def has_classes(self) -> bool:
        return self.info["target"]["kind"] != "score"

    @property
    def has_categories(self) -> bool:
        return self.info["target"]["kind"] == "categories"

    @property
    def headline_metrics(self) -> list[str]:
        """The metric that gains are measured in, then the field's usual one."""
        return [self.info["evidence"]["metric"], "macro_f1" if self.has_classes else "mae"]

    @property
    def is_from_first_release(self) -> bool:
        """That release adjusted for no covariate, and some of its methods were others."""
        return "covariates" not in self.info["evidence"]

    def scores(self, metric: str) -> pd.DataFrame:
        """With nothing masked or degraded, indexed by system."""
        metrics = self.tables["metrics"]
        return metrics[(metrics["metric"] == metric) & (metrics["condition"] == OBSERVED)].set_index("system")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells are text, ready to show. `name` is that of its CSV and LaTeX files."""

    name: str
    caption: str
    cells: pd.DataFrame
    folded: bool = False
    """Long tables start folded."""


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    drawing: "Drawing"
    wide: bool = False

    @cached_property
    def svg(self) -> str:
        return self.drawing.svg()


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    parts: Sequence[Table | Picture] = ()
    headed: Mapping[str, str] = field(default_factory=dict)
    """Paragraphs that each begin with a heading."""
    references: Sequence[str] = ()


def table(name: str, caption: str, columns: Mapping[str, Iterable[Any]], folded: bool = False) -> list[Table]:
    """One table, or none if it would have no rows."""
    cells = pd.DataFrame({heading: [cell(value) for value in values] for heading, values in columns.items()})
    return [Table(name, caption, cells, folded)] if len(cells) else []


def cell(value: Any, digits: int = 3) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return UNDEFINED
    return figure(value, digits=digits) if isinstance(value, float) else str(value)


def decimals(values: Iterable[float], digits: int = 3) -> list[str]:
    return [cell(float(value), digits) for value in values]


def counts(values: Iterable[float]) -> list[str]:
    """Means over repeats need not be whole."""
    return [UNDEFINED if pd.isna(value) else f"{value:,.1f}".removesuffix(".0") for value in values]


def p_values(values: Iterable[float]) -> list[str]:
    return [UNDEFINED if pd.isna(value) else f"{value:.2g}" for value in values]


def intervals(
    rows: pd.DataFrame, value: str = "value", prefix: str = "", sign: str = "", digits: int = 2, percent: bool = False
) -> list[str]:
    """`0.81 (0.70 to 0.90)` for each row."""

    def number(one: float) -> str:
        return "unbounded" if pd.isna(one) else f"{one:.0%}" if percent else figure(one, sign, digits)

    def written(point: float, low: float, high: float) -> str:
        if pd.isna(point):
            return UNDEFINED
        return number(point) + ("" if pd.isna(low) and pd.isna(high) else f" ({number(low)} to {number(high)})")

    return list(map(written, rows[value], rows[f"{prefix}low"], rows[f"{prefix}high"]))
