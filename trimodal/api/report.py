"""Writing a result's folder and its report."""

import json
from dataclasses import replace
from pathlib import Path

from trimodal.files import write_atomically
from trimodal.results.folder import move_results_in, staging_folder
from trimodal.results.result import FORMAT, Result, read_versioned
from trimodal.results.terminal import announce_result


def publish(result: Result, out: str | Path | None) -> Result:
    """Write the result to `out`, which the caller has claimed, if it is given; and show it."""
    if out is not None:
        out = Path(out).expanduser()
        result = replace(result, folder=staging_folder(out))
        result.write_tables()
        _write_page(result.as_written(without=["predictions"]))
        result.write_info()
        move_results_in(out)
        result = replace(result, folder=out)
    announce_result(result)
    return result


def write_report(run: str | Path, title: str | None = None) -> Path:
    """Write a finished run's report again, from its saved files.

    Parameters
    ----------
    run : str or Path
        The folder of a finished run.
    title : str, optional
        What the report calls the corpus or study. It is shown as given, on a page that is meant for sharing, and is
        kept in `run.json`. An empty title removes an earlier one.

    Returns
    -------
    Path
        The page, `report.html`.
    """
    if title is not None:
        path = Path(run, "run.json").expanduser()
        info = read_versioned(path, FORMAT) | {"title": " ".join(title.split())}
        write_atomically(path, json.dumps(info, indent=1, ensure_ascii=False))
    return _write_page(Result.load(run, without=["predictions"]))


def _write_page(saved: Result) -> Path:
    from trimodal.report.page import write_page  # matplotlib is slow to import
    from trimodal.report.shareable.view import shareable_view

    assert saved.folder is not None
    view, aliases = shareable_view(saved.info, saved.tables)
    if aliases:
        write_atomically(saved.folder / "aliases.json", json.dumps(aliases, indent=1, ensure_ascii=False))
    return write_page(view, saved.folder, with_parts=True)
