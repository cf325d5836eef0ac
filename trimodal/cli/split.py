"""`trimodal split`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import trimodal
from trimodal.cli.options import Data, Overrides, Seed
from trimodal.errors import UserError
from trimodal.recipe.files import parse_overrides, read_recipe
from trimodal.terminal import console

if TYPE_CHECKING:
    from trimodal.corpora.corpus import Corpus
    from trimodal.learning.target import Target
    from trimodal.recipe.recipe import RecipeSettings

app = typer.Typer(help="Make, verify, publish and list splits.", no_args_is_help=True, rich_markup_mode=None)

SplitArgument = Annotated[str, typer.Argument(metavar="SPLIT", help="A shipped split's name, or a file.")]
OptionalData = Annotated[Path | None, typer.Option("--data", help="The corpus folder or manifest that it splits.")]
Recipe = Annotated[str, typer.Option(help="Read the corpus and its target as this recipe does.")]
Name = Annotated[str | None, typer.Option(help="What reports call the split.")]


@app.command()
def make(
    data: Data,
    out: Annotated[Path, typer.Option(help="The file to write: .json, or .csv for other tools.")],
    folds: Annotated[int | None, typer.Option(min=2, help="Default: 5.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help="Default: 5, or 1 for a hold-out.")] = None,
    test: Annotated[
        float | None,
        typer.Option("--test", "--holdout", metavar="PROPORTION", help="Hold out this proportion, such as 0.2."),
    ] = None,
    dev: Annotated[
        float | None, typer.Option(metavar="PROPORTION", help="Make train, dev and test partitions.")
    ] = None,
    leave_out: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A fold for each value, such as site.")
    ] = None,
    balance: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Balance these too, such as age,sex.")
    ] = None,
    seed: Seed = 0,
    name: Name = None,
    recipe: Recipe = "default",
    overrides: Overrides = None,
) -> None:
    """Split the labelled people: repeated k-fold, a hold-out, or leave-one-site-out."""
    settings = _settings(recipe, overrides)
    corpus, target = _load(data, settings)
    # The recipe's folds and repeats count only for a kind of split that has them.
    asked = settings.split.model_dump(exclude_unset=True) if leave_out is None and not dev else {}
    if test is not None or dev is not None:
        asked.pop("folds", None)
    split = trimodal.split_corpus(
        corpus,
        target=target,
        folds=folds or asked.get("folds"),
        repeats=repeats or asked.get("repeats"),
        test=test,
        dev=dev,
        leave_out=leave_out,
        balance=[column for listed in balance or () for column in listed.split(",") if column.strip()],
        seed=seed,
    )
    split = replace(split, name=name or split.name)
    trimodal.write_split(split, out)
    console.print(f"{split.describe()}\n{split.source}")
    if unlabelled := len(corpus.participants) - len(split.participants):
        console.print(f"Left out for having no label: {unlabelled} of {len(corpus.participants)} people.")
    console.print(f"Checksum: {split.checksum}\nWrote {out}")


@app.command()
def verify(
    split: SplitArgument,
    data: OptionalData = None,
    checksum: Annotated[str | None, typer.Option(help="The checksum that it must have, as a paper gives it.")] = None,
    recipe: Recipe = "default",
    overrides: Overrides = None,
) -> None:
    """Check overlap, coverage and checksum; with --data, also missing ids, classes and duplicate recordings."""
    corpus, target = _load(data, _settings(recipe, overrides)) if data else (None, None)
    checks = trimodal.verify_split(split, corpus, target=target, checksum=checksum)
    for check in checks:
        console.print(f"{check.outcome:<8}{check.name}: {check.finding}")
    if failed := [check.name for check in checks if check.outcome == "FAILED"]:
        raise UserError(f"{split}: the split fails on {', '.join(failed)}, as listed above.")


@app.command()
def publish(
    split: SplitArgument,
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    data: OptionalData = None,
    keyed: Annotated[bool, typer.Option("--keyed", help="List checksums of the recordings in place of ids.")] = False,
    name: Name = None,
    title: Annotated[str | None, typer.Option(help="The corpus's name, shown on the card as given.")] = None,
    recipe: Recipe = "default",
    overrides: Overrides = None,
) -> None:
    """Write a folder for a repository or the Hugging Face hub. Nothing is uploaded."""
    corpus, target = _load(data, _settings(recipe, overrides)) if data else (None, None)
    for caution in trimodal.publish_split(split, out, corpus, target=target, keyed=keyed, name=name, title=title):
        console.print(caution)
    console.print(f"Wrote {out}")


@app.command("list")
def list_shipped() -> None:
    """Show the splits that ship with trimodal."""
    from trimodal.splits.read import read_split, shipped_splits

    for split in map(read_split, shipped_splits()):
        console.print(f"{split.describe()}\n  {split.source}\n  {split.checksum}")


def _settings(recipe: str, overrides: list[str] | None) -> "RecipeSettings":
    from trimodal.recipe.recipe import RecipeSettings

    return RecipeSettings.parse(read_recipe(recipe, parse_overrides(overrides)), "")


def _load(data: Path, settings: "RecipeSettings") -> "tuple[Corpus, Target | None]":
    from trimodal.pipeline.splitting import target_if_any

    corpus = trimodal.load(data, **settings.corpus)
    return corpus, target_if_any(corpus, settings.target)
