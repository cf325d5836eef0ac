"""`cache`, `cache prune` and `cache forget`."""

from typing import Annotated

import typer

from trimodal.errors import UserError

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    """Show the cache's size, prune it, or forget a participant."""
    from trimodal.cache.disk import cache_root
    from trimodal.cache.upkeep import Amount, cache_sizes

    if context.invoked_subcommand is None:
        sizes = cache_sizes()
        total = Amount(sum(size.entries for size in sizes.values()), sum(size.bytes for size in sizes.values()))
        typer.echo("\n".join([f"{cache_root()}: {total}", *(f"  {name}: {size}" for name, size in sizes.items())]))


@app.command()
def prune(days: Annotated[float, typer.Option(min=0, help="Keep what was used within so many days.")] = 30) -> None:
    """Remove features, tracks and transcripts that have not been used lately. Models stay."""
    from trimodal.cache.upkeep import prune_cache

    typer.echo(f"Removed {prune_cache(days)}.")


@app.command()
def forget(participant: Annotated[str, typer.Argument(help="The id, exactly as the data give it.")]) -> None:
    """Remove all that the cache holds from one participant, for a withdrawal of consent."""
    from trimodal.cache import upkeep

    removed = upkeep.forget(participant)
    if not removed.entries:
        raise UserError(f"The cache holds nothing of '{participant}'. Check the id, with its leading zeros.")
    typer.echo(
        f"Removed {removed}. Run folders, saved models and exported files are not in the cache: "
        "delete those that included this person, and run again without them."
    )
