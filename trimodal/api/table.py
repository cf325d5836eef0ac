"""Many runs in one table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from trimodal.errors import UserError, suggest
from trimodal.files import refuse_to_overwrite, replacing, same_as
from trimodal.markup import latex_table, markdown_table
from trimodal.report.content import cell, intervals
from trimodal.report.shareable.names import corpus_folder, corpus_title, run_id
from trimodal.report.words import USUAL_FOR_CLASSES, USUAL_FOR_SCORES, metric_name
from trimodal.results.result import Result
from trimodal.stats.scoring import observed_rows
from trimodal.tables import write_table

_SUFFIXES = (".csv", ".md", ".tex")
_FACE_GAIN = "face_gain"
_HEADINGS = {_FACE_GAIN: "gain from the face", "face_gain_metric": "gain in", "face_verdict": "verdict on the face"}
_SETTINGS = ("corpus", "recipe", "target", "split", "scored", "system")
_CAPTION = "Scores of each run, with 95% confidence intervals."


def table(
    runs: Sequence[str | Path | Result] | str | Path | Result,
    out: str | Path | None = None,
    *,
    systems: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> pd.DataFrame:
    """Collect the scores of many runs in one table.

    Parameters
    ----------
    runs : sequence of str, Path or Result
        Finished runs, validations or evaluations, or their folders. Those of earlier releases are read too.
    out : str or Path, optional
        A file to write, whose ending chooses the format: `.csv`, `.md` or `.tex`. An existing file with other
        content is not overwritten.
    systems : sequence of str, optional
        The systems to list for each run that has them. By default, each run's primary system.
    metrics : sequence of str, optional
        The metrics to list, named as in `metrics.csv`. By default, AUC, macro-F1, sensitivity and specificity for
        classes, and MAE, RMSE and concordance for a score.

    Returns
    -------
    pandas.DataFrame
        A row for each run and system. Each metric has three columns, such as `auc`, `auc_low` and `auc_high`.
    """
    if out is not None and Path(out).suffix.lower() not in _SUFFIXES:
        raise UserError(f"--out {out}: the ending chooses the format, and must be one of {', '.join(_SUFFIXES)}.")
    given = [runs] if isinstance(runs, str | Path | Result) else list(runs)
    if not given:
        raise UserError("No run was given. Name the folders of one or more finished runs.")
    systems, metrics = ([one] if isinstance(one, str) else one for one in (systems, metrics))
    results = [run if isinstance(run, Result) else Result.load(run, without=["predictions"]) for run in given]
    for column, wanted in (("system", systems), ("metric", metrics)):
        known = list(dict.fromkeys(name for result in results for name in result.metrics[column]))
        if unknown := [name for name in wanted if name not in known]:
            raise UserError(f"--{column}: no run has the {column} '{unknown[0]}'. {suggest(unknown[0], known)}")
    named = zip(_names(results), results, strict=True)
    frame = pd.DataFrame([row for name, result in named for row in _rows(name, result, systems, metrics)])
    frame = frame[sorted(frame.columns, key=lambda column: column.startswith("face_"))]
    if out is not None:
        _write(frame, Path(out).expanduser())
    return frame


def _names(results: Sequence[Result]) -> list[str]:
    """Each folder's name, with as many of its parents as tell the folders apart."""
    paths = [result.folder.resolve().parts if result.folder else (run_id(result.info),) for result in results]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [Path(*path[-depth:]).as_posix() for path in paths]


def _rows(name: str, result: Result, systems: Sequence[str], metrics: Sequence[str]) -> Iterator[dict[str, Any]]:
    info = result.info
    shown = metrics or (USUAL_FOR_SCORES if info["target"]["kind"] == "score" else USUAL_FOR_CLASSES)
    folder = corpus_folder(info["data"].get("path"))
    about = {
        "run": name,
        "id": run_id(info),
        "corpus": info.get("title") or corpus_title(info["data"]["layout"]) or folder or info["data"]["layout"],
        "recipe": info["recipe"].get("name", ""),
        "target": info["target"]["description"],
        "split": info["split"]["description"],
        "scored": info["split"]["partition"],
    }
    if info["data"]["synthetic"]:
        about["corpus"] += " (synthetic)"
    for system in systems or [result.primary]:
        own = observed_rows(result.metrics, system).set_index("metric")
        row: dict[str, Any] = {**about, "system": system, "people": int(own["n"].max()) if len(own) else 0}
        for metric in (one for one in shown if one in own.index):
            row |= _with_limits(metric, own.loc[metric].to_dict(), "value")
        if system == result.primary and len(result.increments):
            for face in result.increments.query("modality == 'face' and baseline == 'rest'").to_dict("records"):
                row |= _with_limits(_FACE_GAIN, face, "gain")
                row |= {"face_gain_metric": face["metric"], "face_verdict": face["verdict"]}
        yield row


def _with_limits(name: str, row: dict[Any, Any], value: str) -> dict[str, float]:
    return {name: row[value], f"{name}_low": row["low"], f"{name}_high": row["high"]}


def _write(frame: pd.DataFrame, out: Path) -> None:
    with replacing(out) as scratch:
        if out.suffix.lower() == ".csv":
            write_table(frame, scratch)
        else:
            layout = _as_markdown if out.suffix.lower() == ".md" else _as_latex
            scratch.write_bytes(layout(_for_reading(frame)).encode())
        refuse_to_overwrite(out, "this table", same_as(scratch))


def _as_markdown(columns: dict[str, list[str]]) -> str:
    return f"{markdown_table(list(columns), zip(*columns.values(), strict=True))}\n\n{_CAPTION}\n"


def _as_latex(columns: dict[str, list[str]]) -> str:
    """A page is narrow, so what all rows share is said once."""
    shared = {name: columns.pop(name)[0] for name in _SETTINGS if len(set(columns[name])) == 1}
    caption = " ".join([_CAPTION, *(f"{name.capitalize()}: {text}." for name, text in shared.items() if text)])
    return latex_table(list(columns), list(zip(*columns.values(), strict=True)), caption)


def _for_reading(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Each value and its limits in one cell."""
    columns = {}
    for name in frame.columns:
        heading = _HEADINGS.get(name, metric_name(name))
        if f"{name}_low" in frame:
            columns[heading] = intervals(frame, name, f"{name}_", sign="+" if name == _FACE_GAIN else "")
        elif name == "face_gain_metric":
            columns[heading] = [cell(value) for value in frame[name].map(metric_name, na_action="ignore")]
        elif not name.endswith(("_low", "_high")):
            columns[heading] = [cell(value) for value in frame[name]]
    return columns
