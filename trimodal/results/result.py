"""What a run gives, and the folder that holds it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from trimodal.errors import UserError
from trimodal.files import write_atomically
from trimodal.tables import read_saved_table, write_table

FORMAT = 1

_TEXT_COLUMNS = ("participant", "session", "system", "condition", "modality", "path", "reason", "covariate", "group")
_TEXT_IN = {"confusion": ("label", "prediction")}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`tables` and `info` are the run folder's CSV files and its `run.json`."""

    info: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    folder: Path | None = None

    def __repr__(self) -> str:
        return f"<Result {self.primary}: tables {', '.join(self.tables)}>"

    @property
    def primary(self) -> str:
        return self.info["primary"]

    @property
    def predictions(self) -> pd.DataFrame:
        return self.tables["predictions"]

    @property
    def metrics(self) -> pd.DataFrame:
        return self.tables["metrics"]

    @property
    def increments(self) -> pd.DataFrame:
        return self.tables["increments"]

    @property
    def exclusions(self) -> pd.DataFrame:
        return self.tables["exclusions"]

    @classmethod
    def load(cls, folder: str | Path, without: Collection[str] = ()) -> "Result":
        """A finished run, less any tables that are not needed."""
        info = read_versioned(Path(folder) / "run.json", FORMAT)
        tables = {
            name: read_saved_table(Path(folder) / f"{name}.csv", _TEXT_IN.get(name, _TEXT_COLUMNS))
            for name in info["tables"]
            if name not in without
        }
        return cls(info, tables, Path(folder))

    def save(self, folder: Path) -> "Result":
        """Write the tables, then `run.json`, so that a folder that has it has them all; then the report."""
        for name, table in self.tables.items():
            write_table(table, folder / f"{name}.csv")
        info = {"format": FORMAT, **self.info, "tables": list(self.tables)}
        write_atomically(folder / "run.json", json.dumps(info, indent=1, ensure_ascii=False))
        write_report(folder)
        return replace(self, folder=folder)


def write_report(run: str | Path) -> Path:
    """Write a finished run's report again, from its saved files."""
    from trimodal.report import page
    from trimodal.report.content import Run

    saved = Result.load(run, without=["predictions"])
    return page.write_report(Run(saved.info, saved.tables), Path(run))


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
