"""The commands that look after this machine: `models`, `cache` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

import trimodal
from trimodal.cli.options import Overrides, RecipeArgument
from trimodal.errors import UserError
from trimodal.recipe.files import parse_overrides
from trimodal.terminal import console

models_app = typer.Typer(
    help="List or download a recipe's pretrained models.", no_args_is_help=True, rich_markup_mode=None
)
cache_app = typer.Typer(rich_markup_mode=None)

ForData = Annotated[Path | None, typer.Option("--data", help="Take only the models that these data need.")]
Language = Annotated[str | None, typer.Option(help="The corpus's language, such as zh: it picks the default models.")]


@models_app.command()
def fetch(
    recipe: RecipeArgument = "default",
    data: ForData = None,
    language: Language = None,
    to: Annotated[Path | None, typer.Option(help="Also copy them to this folder, for TRIMODAL_MODELS to name.")] = None,
    overrides: Overrides = None,
) -> None:
    """Download a recipe's models, so that a run needs no connection."""
    if not trimodal.fetch_models(recipe, data, language, to, parse_overrides(overrides)):
        console.print("No model is needed.")
    elif to:
        console.print(f"Copy {to} to the machine that has no connection, and set TRIMODAL_MODELS to it there.")


@models_app.command("list")
def list_models(
    recipe: RecipeArgument = "default", data: ForData = None, language: Language = None, overrides: Overrides = None
) -> None:
    """Say which of a recipe's models are on this machine. It opens no connection."""
    from trimodal.api.models import models_of
    from trimodal.cache.models import locate
    from trimodal.recipe.recipe import Recipe

    for ref in models_of(Recipe.load(recipe, parse_overrides(overrides)), data, language):
        model = locate(ref)
        typer.echo(f"{ref.name}  " + (f"revision {model.revision[:12]}  {model.path}" if model else "not here"))


@cache_app.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    """Show the cache's size, prune it, or forget a participant."""
    from trimodal.cache.disk import Amount, cache_root, cache_sizes

    if context.invoked_subcommand is None:
        sizes = cache_sizes()
        total = Amount(sum(size.entries for size in sizes.values()), sum(size.bytes for size in sizes.values()))
        typer.echo("\n".join([f"{cache_root()}: {total}", *(f"  {name}: {size}" for name, size in sizes.items())]))


@cache_app.command()
def prune(days: Annotated[float, typer.Option(min=0, help="Keep what was used within so many days.")] = 30) -> None:
    """Remove features, tracks and transcripts that have not been used lately. Models stay."""
    from trimodal.cache.disk import prune_cache

    typer.echo(f"Removed {prune_cache(days)}.")


@cache_app.command()
def forget(participant: Annotated[str, typer.Argument(help="The id, exactly as the data give it.")]) -> None:
    """Remove all that the cache holds from one participant, for a withdrawal of consent."""
    from trimodal.cache import disk

    removed = disk.forget(participant)
    if not removed.entries:
        raise UserError(f"The cache holds nothing of '{participant}'. Check the id, with its leading zeros.")
    typer.echo(
        f"Removed {removed}. Run folders (finished or interrupted), saved models and exported files are not in the "
        "cache: delete those that included this person, and run again without them. If a run with this person is "
        "still going, repeat this command when it has ended."
    )


def doctor(recipe: RecipeArgument = "default", language: Language = None, overrides: Overrides = None) -> None:
    """Say what is installed, reachable and broken. The exit status is 1 if something is broken."""
    from trimodal.api.doctor import diagnose

    broken = False
    for finding in diagnose(recipe, language, parse_overrides(overrides)):
        typer.echo(f"{finding.status:<7} {finding.subject:<23} {finding.detail}")
        broken |= finding.status == "broken"
    raise typer.Exit(int(broken))
