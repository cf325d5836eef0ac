"""The commands that list the data and show what they hold: `init`, `check` and `review`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import trimodal
from trimodal.cli.options import DataArgument, Device, Overrides, Workers
from trimodal.cli.workers import start_early
from trimodal.errors import UserError
from trimodal.recipe.files import parse_overrides, read_recipe
from trimodal.terminal import console, printable

if TYPE_CHECKING:
    from trimodal.corpora.inspection import Inspection


def init(
    labels: Annotated[Path, typer.Option(metavar="SHEET", help="The spreadsheet: CSV, xlsx or SPSS.")],
    out: Annotated[Path, typer.Option(metavar="MANIFEST", help="The CSV file to write.")],
    folders: Annotated[list[Path] | None, typer.Argument(metavar="[FOLDER]...", help="Folders of recordings.")] = None,
    table: Annotated[
        list[str] | None, typer.Option(metavar="MODALITY=FILE", help="A feature table, or a folder of them.")
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The sheet's column to predict.")] = None,
    participant: Annotated[str | None, typer.Option(metavar="COLUMN", help="The sheet's column of ids.")] = None,
    pattern: Annotated[str | None, typer.Option(help="Where paths have the id: '{participant}/{task}_*'.")] = None,
) -> None:
    """Make a manifest from folders of recordings, feature tables and a spreadsheet."""
    tables: dict[str, list[str]] = {}
    for given in table or ():
        modality, _, path = given.partition("=")
        if not path:
            raise UserError(f"--table {given}: say which modality it holds, as in --table speech={modality}")
        tables.setdefault(modality.strip().casefold(), []).append(path)
    trimodal.init(
        folders or (), labels=labels, out=out, tables=tables, target=target, participant=participant, pattern=pattern
    )


def review(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="A new folder for the pages, or that of an earlier review.")],
    recipe: Annotated[str, typer.Option(help="The recipe whose reading is shown.")] = "handcrafted",
    overrides: Overrides = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Write a private page for each participant that shows what is taken from their recordings."""
    start_early(workers)
    index = trimodal.review_corpus(data, out, recipe, parse_overrides(overrides), workers=workers, device=device)
    console.print(f"Open {index}. The pages show faces and words: they are personal data, so do not share them.")


def check(
    data: Annotated[
        Path | None, typer.Argument(metavar="DATA", help="A corpus folder as downloaded, or a manifest.")
    ] = None,
    named_data: Annotated[Path | None, typer.Option("--data", help="The same, written as for `run`.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")] = False,
    overrides: Overrides = None,
) -> None:
    """Show what a corpus holds and every problem in it, without loading a model."""
    from trimodal.learning.target import TargetSettings
    from trimodal.media.base import DECODERS

    given = [path for path in (data, named_data) if path is not None]
    if len(given) != 1:
        raise UserError("Name one corpus folder or manifest: trimodal check DATA")
    changes = parse_overrides(overrides)
    for key in changes:
        if not key.startswith(("corpus.", "target.", "media.")):
            raise UserError(f"--set {key}: `check` takes only settings of corpus, target and media, as corpus.cohort.")
    tables = read_recipe("handcrafted", changes)
    target = TargetSettings.parse(tables.get("target", {}), "target")
    decoders = {name: DECODERS.build(name, table) for name, table in tables.get("media", {}).items()}
    found = trimodal.inspect_corpus(trimodal.load(given[0], **tables.get("corpus", {})), target, decoders)
    if as_json:
        print(json.dumps(found.as_json(), indent=2))
    else:
        console.print("\n".join(map(printable, _lines(found))))


def _lines(found: "Inspection") -> Iterator[str]:
    classes = ", ".join(f"{name}: {count}" for name, count in found.classes.items())
    unlabelled = f"unlabelled: {found.unlabelled}" if found.unlabelled else ""
    summary = {
        "Layout": found.layout + (" (synthetic data)" if found.synthetic else ""),
        "People": found.participants,
        "Sessions": f"{found.sessions} ({found.items} items)",
        "Language": found.language or "not stated",
        "Target": found.target or "none",
        "Balance": ", ".join(filter(None, [classes, unlabelled])),
        "Split": found.split or "none released; a run makes one",
    }
    yield from (f"{name:<10}{value}" for name, value in summary.items() if value)
    yield ""
    yield f"{'Modality':<11} {'People':<14}Seconds a session: median (least to most)"
    for modality, people in found.modalities.items():
        seconds = found.durations.get(modality)
        lengths = "{median:.1f} ({least:.1f} to {most:.1f})".format(**seconds) if seconds else "-"
        yield f"{modality:<11} {f'{people} of {found.participants}':<14}{lengths}"
    yield ""
    if found.columns or found.ignored_columns:
        used = (name if name == role else f"{name} ({role})" for name, role in found.columns.items())
        yield f"Columns used: {', '.join(used) or 'none'}"
        yield f"Columns ignored: {', '.join(map(str, found.ignored_columns)) or 'none'}"
        yield ""
    yield from (f"Note: {note}" for note in found.notes)
    excluding = sum(problem.excludes for problem in found.problems)
    yield f"Problems: {len(found.problems)}, of which {excluding} leave data out" if found.problems else "No problems."
    for problem in found.problems:
        about = ", ".join(filter(None, [problem.participant, problem.modality]))
        yield f"- {'left out' if problem.excludes else 'warning'}{f' ({about})' if about else ''}: {problem.reason}"
        yield f"    {problem.path}"
