"""`models fetch` and `models list`."""

from pathlib import Path
from typing import Annotated

import typer

from trimodal.cli.options import Overrides, RecipeArgument
from trimodal.terminal import console

app = typer.Typer(help="List or download a recipe's pretrained models.", no_args_is_help=True, rich_markup_mode=None)

ForData = Annotated[Path | None, typer.Option("--data", help="Take only the models that these data need.")]
Language = Annotated[str | None, typer.Option(help="The corpus's language, such as zh: it picks the default models.")]


@app.command()
def fetch(
    recipe: RecipeArgument = "default",
    data: ForData = None,
    language: Language = None,
    to: Annotated[Path | None, typer.Option(help="Also copy them to this folder, for TRIMODAL_MODELS to name.")] = None,
    overrides: Overrides = None,
) -> None:
    """Download a recipe's models, so that a run needs no connection."""
    from trimodal.api.models import fetch_models
    from trimodal.recipe.files import parse_overrides

    if not fetch_models(recipe, data, language, to, parse_overrides(overrides)):
        console.print("No model is needed.")
    elif to:
        console.print(f"Copy {to} to the machine that has no connection, and set TRIMODAL_MODELS to it there.")


@app.command("list")
def list_models(
    recipe: RecipeArgument = "default", data: ForData = None, language: Language = None, overrides: Overrides = None
) -> None:
    """Say which of a recipe's models are on this machine. It opens no connection."""
    from trimodal.api.models import models_of
    from trimodal.cache.models import locate
    from trimodal.recipe.files import parse_overrides
    from trimodal.recipe.recipe import Recipe

    for ref in models_of(Recipe.load(recipe, parse_overrides(overrides)), data, language):
        model = locate(ref)
        typer.echo(f"{ref.name}  " + (f"revision {model.revision[:12]}  {model.path}" if model else "not here"))
