"""The `trimodal` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from trimodal import __version__
from trimodal.cli import check, machine, results, run, split
from trimodal.errors import UserError, explaining_machine_failures
from trimodal.terminal import console

app = typer.Typer(
    help="Benchmark depression screening from face, speech, text and EEG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.demo,
    check.init,
    check.check,
    check.review,
    run.run,
    run.extract,
    run.track,
    run.speakers,
    run.transcripts,
    results.report,
    results.compare,
    results.table,
    results.power,
    results.predict,
    results.validate,
    results.evaluate,
    results.export,
    machine.doctor,
):
    app.command()(command)
for name, group in {"split": split.app, "models": machine.models_app, "cache": machine.cache_app}.items():
    app.add_typer(group, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"trimodal {__version__}")
        raise typer.Exit


@app.callback()
def _speak_up(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    console.quiet = False


def main() -> None:
    atexit.register(gc.freeze)  # or the last collections take half a second over all that has been imported
    try:
        with explaining_machine_failures():
            app(prog_name="trimodal")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
