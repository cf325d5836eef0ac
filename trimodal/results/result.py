"""What a run gives, and the folder that holds it."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from trimodal.errors import UserError
from trimodal.files import write_atomically
from trimodal.run_info import RunInfo
from trimodal.stats.scoring import observed_rows
from trimodal.summary import Summarised, listed
from trimodal.tables import read_saved_table, write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT = 2

_TEXT_COLUMNS = (
    *("participant", "counted_as", "session", "system", "condition", "modality", "path", "reason", "target"),
    *("covariate", "group", "other", "other_covariate"),
)
_TEXT_IN = {
    "confusion": ("label", "prediction"),
    "participants": ("label", "covariate", "group"),
    "per_class": ("class",),
}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Summarised):
    """What `run`, `validate` and `evaluate` give. It prints a short summary.

    Parameters
    ----------
    info : dict
        The content of `run.json`: the recipe, the target, the versions and the findings.
    tables : dict of pandas.DataFrame
        Every table of the run, by the name of its CSV file.
    folder : Path, optional
        Where the run was written.
    """

    info: RunInfo
    tables: Mapping[str, pd.DataFrame]
    folder: Path | None = None

    def _summary(self) -> tuple[str, dict[str, str]]:
        data = self.info["data"]
        return self.primary, {
            "data": f"{data['participants']} people, {data['sessions']} sessions"
            + (" (synthetic)" if data["synthetic"] else ""),
            "target": self.info["target"]["description"],
            "split": self.info["split"]["description"],
            **self._headline_scores(),
            "tables": listed(list(self.tables)),
            "folder": str(self.folder or ""),
        }

    def _headline_scores(self) -> dict[str, str]:
        if "metrics" not in self.tables:
            return {}
        shown = ("mae", "ccc") if self.info["target"]["kind"] == "score" else ("auc", "macro_f1")
        rows = observed_rows(self.metrics, self.primary)
        return {
            row["metric"]: f"{row['value']:.3f}"
            + ("" if pd.isna(row["low"]) else f" (95% interval {row['low']:.3f} to {row['high']:.3f})")
            for _, row in rows[rows["metric"].isin(shown) & rows["value"].notna()].iterrows()
        }

    @property
    def primary(self) -> str:
        """The name of the system that is the headline."""
        return self.info["primary"]

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each system, condition, repeat and tested session."""
        return self.tables["predictions"]

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each system, condition and metric, with its interval."""
        return self.tables["metrics"]

    @property
    def increments(self) -> pd.DataFrame:
        """What each modality adds over each baseline, with its verdict."""
        return self.tables["increments"]

    @property
    def exclusions(self) -> pd.DataFrame:
        """The recordings and sessions that were left out, each with the reason."""
        return self.tables["exclusions"]

    @property
    def figures(self) -> dict[str, list[str]]:
        """The name of each figure that `plot` can draw for this result, with the names of its panels."""
        from trimodal.report.plots import drawings  # matplotlib is slow to import

        return {name: list(drawing.panels) for name, drawing in drawings(self.info, self.tables).items()}

    def plot(self, figure: str = "systems", ax: "Axes | None" = None, panel: str | None = None) -> "Axes":
        """Draw one of the report's figures on matplotlib axes.

        It is drawn from the full tables, so unlike the report it shows your own names and single people's values.

        Parameters
        ----------
        figure : str, default "systems"
            One of `systems`, `predicted_against_true`, `increments`, `missing`, `degraded`, `roc`, `precision_recall`,
            `reliability`, `net_benefit`, `per_class`, `subgroup_gaps`, `risk_coverage` and `learning_curve`.
            `figures` lists those that this result has.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new pyplot figure is made.
        panel : str, optional
            Which panel to draw, where the figure has one for each metric or degradation. By default, the first.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from trimodal.report.plots import plot

        return plot(self.info, self.tables, figure, ax, panel)

    @classmethod
    def load(cls, folder: str | Path, without: Collection[str] = ()) -> "Result":
        """Read a finished run.

        Parameters
        ----------
        folder : str or Path
            The run's folder.
        without : collection of str
            Tables that need not be read, such as `predictions`.

        Returns
        -------
        Result
            The run's result.
        """
        folder = Path(folder).expanduser()
        info = read_versioned(folder / "run.json", FORMAT)
        return cls(cast(RunInfo, info), _read_tables(folder, info["tables"], without), folder)

    def write_tables(self) -> None:
        """Write each table into `folder` as a CSV file."""
        assert self.folder is not None
        for name, table in self.tables.items():
            write_table(table, self.folder / f"{name}.csv")

    def as_written(self, without: Collection[str] = ()) -> "Result":
        """Read the tables back from `folder`.

        Parameters
        ----------
        without : collection of str
            Tables that need not be read.

        Returns
        -------
        Result
            The result with its tables as the files hold them.
        """
        assert self.folder is not None
        return replace(self, tables=_read_tables(self.folder, self.tables, without))

    def write_info(self) -> None:
        """Write `run.json` into `folder`."""
        assert self.folder is not None
        info = {"format": FORMAT, **self.info, "tables": list(self.tables)}
        write_atomically(self.folder / "run.json", json.dumps(info, indent=1, ensure_ascii=False))


def _read_tables(folder: Path, names: Iterable[str], without: Collection[str]) -> dict[str, pd.DataFrame]:
    wanted = [name for name in names if name not in without]
    return {name: read_saved_table(folder / f"{name}.csv", _TEXT_IN.get(name, _TEXT_COLUMNS)) for name in wanted}


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """One of a run's JSON files."""
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Give the folder that a finished `trimodal run` wrote.") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: it is damaged, or not from trimodal. Restore it, or repeat the run.") from None
    if version > newest:
        raise UserError(f"{path}: format {version} is from a later trimodal. Upgrade to read it.")
    return content
