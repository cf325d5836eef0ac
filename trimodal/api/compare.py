"""Comparing finished runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trimodal.errors import UserError, suggest
from trimodal.results.result import Result
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.comparison import paired_tests, rank_systems
from trimodal.stats.increments import gain_metric
from trimodal.stats.scoring import observed_rows

_MUST_AGREE = {
    "score different people": ["participant", "session"],
    "have different labels": ["participant", "session", "label"],
    "have different splits": ["participant", "repeat", "fold"],
}


@dataclass(frozen=True, eq=False)
class Comparison:
    pairs: pd.DataFrame
    """A row a pair: the gain of `first` over `second`, its interval and p-values; with three or more systems also
    `p_nemenyi` and `cliffs_delta`."""
    method: str
    ranks: pd.DataFrame | None = None
    friedman: Mapping[str, float] | None = None


def compare(runs: Sequence[Result | str | Path], systems: Sequence[str] = (), metric: str | None = None) -> Comparison:
    """Compare systems with paired tests, on the people and the split that they share.

    Parameters
    ----------
    runs : sequence of Result, str or Path
        Results, or the folders of finished runs.
    systems : sequence of str
        The systems to take from each run. By default, each run's primary system.
    metric : str, optional
        The metric to compare. By default, the one in which a run measures gains.

    Returns
    -------
    Comparison
        `pairs` has each pair's gain, interval and p-values, and `method` describes the test. With three or more systems
        there are also `ranks` and `friedman`.
    """
    results = {
        _name(run, at, runs): run if isinstance(run, Result) else Result.load(run) for at, run in enumerate(runs)
    }
    tables = {
        f"{name} {system}" if results.keys() - {name} else system: _rows_of(result, name, system)
        for name, result in results.items()
        for system in systems or [result.primary]
    }
    if len(tables) < 2:
        raise UserError("There is only one system to compare. Give two runs, or name two systems with --system.")
    targets = {(result.info["target"]["kind"], len(result.info["target"]["classes"])) for result in results.values()}
    if len(targets) > 1:
        raise UserError("The runs predict different kinds of target. Compare runs on the same label.")
    _refuse_unpaired(tables)
    predictions = pd.concat([table.assign(system=name) for name, table in tables.items()], ignore_index=True)
    arrays = PredictionArrays.of(predictions, targets.pop()[0])
    metric, known = metric or gain_metric(arrays), arrays.by_fold()
    if metric not in known:
        raise UserError(f"--metric: these runs have no '{metric}'. {suggest(metric, known)}")
    flow = next(iter(results.values())).tables["flow"].set_index("stage")["people"]
    pairs, method = paired_tests(arrays, metric, int(flow.get("labelled", flow["tested"])))
    if len(tables) == 2:
        return Comparison(pairs, method)
    friedman, ranks, ranked_pairs = rank_systems(arrays, metric)
    return Comparison(pairs.merge(ranked_pairs), method, ranks.sort_values("mean_rank"), friedman)


def _name(run: Result | str | Path, position: int, runs: Sequence[Result | str | Path]) -> str:
    return f"run {position + 1}" if isinstance(run, Result) or run in runs[:position] else str(run)


def _rows_of(result: Result, name: str, system: str) -> pd.DataFrame:
    table = result.predictions
    if system not in (known := set(table["system"])):
        raise UserError(f"{name}: it has no system '{system}'. {suggest(system, known)}")
    rows = observed_rows(table, system).dropna(subset="label")
    if rows.empty:
        raise UserError(f"{name}: nobody whom it tested has a label, so there is nothing to compare.")
    # Folds and repeats are numbered afresh, since one split file may count from 0 and another from 1.
    return rows.assign(**{column: np.unique(rows[column], return_inverse=True)[1] for column in ("repeat", "fold")})


def _refuse_unpaired(tables: Mapping[str, pd.DataFrame]) -> None:
    first, *others = tables
    for fault, columns in _MUST_AGREE.items():
        held = {name: set(table[columns].itertuples(index=False, name=None)) for name, table in tables.items()}
        for other in others:
            if differing := {row[0] for row in held[first] ^ held[other]}:
                raise UserError(
                    f"'{first}' and '{other}' {fault} ({len(differing)} people differ), so they cannot be paired. "
                    "Run both on the same data and target, with --split set to the split.json of one."
                )
