"""`doctor`."""

import typer

from trimodal.cli.models import Language
from trimodal.cli.options import Overrides, RecipeArgument


def doctor(recipe: RecipeArgument = "default", language: Language = None, overrides: Overrides = None) -> None:
    """Say what is installed, reachable and broken. The exit status is 1 if something is broken."""
    from trimodal.api.doctor import diagnose
    from trimodal.recipe.files import parse_overrides

    broken = False
    for finding in diagnose(recipe, language, parse_overrides(overrides)):
        typer.echo(f"{finding.status:<7} {finding.subject:<23} {finding.detail}")
        broken |= finding.status == "broken"
    raise typer.Exit(int(broken))
