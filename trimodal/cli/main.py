"""The `trimodal` command."""

import sys

import typer

from trimodal.cli import cache, check, compare, doctor, models, power, reuse, run, split, track, transcripts
from trimodal.errors import UserError

app = typer.Typer(
    help="Benchmark depression screening from face, speech, text and EEG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.demo,
    check.check,
    run.run,
    run.extract,
    track.track,
    transcripts.transcripts,
    reuse.report,
    compare.compare,
    power.power,
    reuse.predict,
    reuse.validate,
    reuse.evaluate,
    reuse.export,
    doctor.doctor,
):
    app.command()(command)
for name, group in {"split": split.app, "models": models.app, "cache": cache.app}.items():
    app.add_typer(group, name=name)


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
