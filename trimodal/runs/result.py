"""What a run gives, and the folder that holds it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from trimodal.files import write_atomically
from trimodal.tables import write_table

FORMAT = 1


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

    def save(self, folder: Path) -> None:
        """`run.json` comes last, so a folder that has it has all the tables."""
        for name, table in self.tables.items():
            write_table(table, folder / f"{name}.csv")
        info = {"format": FORMAT, **self.info, "tables": list(self.tables)}
        write_atomically(folder / "run.json", json.dumps(info, indent=1, ensure_ascii=False))
