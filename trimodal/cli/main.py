"""The `trimodal` command."""

import sys

import typer

from trimodal.cli import cache, run, split
from trimodal.errors import UserError

app = typer.Typer(
    help="Benchmark depression screening from face, speech, text and EEG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run.demo, run.run, run.extract):
    app.command()(command)
app.add_typer(cache.app, name="cache")
app.add_typer(split.app, name="split")


@app.callback()
def _speak_up() -> None:
    from trimodal.terminal import console

    console.quiet = False


def main() -> None:
    try:
        app(prog_name="trimodal")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
