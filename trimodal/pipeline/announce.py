"""What a run says in the terminal, before and after."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Console
from rich.table import Table

from trimodal.cache.models import locate
from trimodal.corpora.corpus import Corpus
from trimodal.extraction.plan import FeatureSet
from trimodal.pipeline.analyses import expected_cost, expected_time
from trimodal.pipeline.plan import Plan, Study
from trimodal.recipe.recipe import Recipe
from trimodal.results.result import Result
from trimodal.terminal import console

_SHOWN = {"binary": ("macro_f1", "auc"), "ordered": ("macro_f1", "auc"), "score": ("mae", "ccc")}


def announce_plan(plan: Plan) -> None:
    if console.quiet:
        return
    announce_data(plan.corpus, plan.recipe)
    _line("Target", plan.target.describe())
    _line("Split", f"{plan.split.describe()}; scored: {plan.partition}")
    announce_channels(plan.feature_sets)
    for number, text in enumerate(expected_cost(plan) if plan.recipe.settings.analyses.cost else ()):
        _line("" if number else "Cost", text)


def announce_time(study: Study) -> None:
    if not console.quiet and study.plan.recipe.settings.analyses.cost and (time := expected_time(study)):
        _line("Training", f"a rough estimate for the networks is {time} on one CPU core")


def announce_data(corpus: Corpus, recipe: Recipe) -> None:
    _line("Recipe", ": ".join(filter(None, (recipe.settings.name, recipe.settings.description))))
    layout = f"{corpus.layout}, synthetic" if corpus.synthetic else corpus.layout
    _line("Data", f"{len(corpus.participants)} people, {len(corpus.sessions)} sessions ({layout})")


def announce_channels(feature_sets: Sequence[FeatureSet]) -> None:
    models = dict.fromkeys(model for feature_set in feature_sets for model in feature_set.models())
    _line("Channels", ", ".join(feature_set.name for feature_set in feature_sets))
    _line("Models", ", ".join(model.name for model in models) or "none")
    _line("Download", ", ".join(model.name for model in models if locate(model) is None) or "nothing")


def announce_result(result: Result) -> None:
    if console.quiet:
        return
    info, shown = result.info, _SHOWN[result.info["target"]["kind"]]
    metrics = result.metrics[result.metrics["condition"] == "observed"].set_index(["system", "metric"]).sort_index()
    full = result.primary.partition(":")[0]
    ablated = result.primary.replace("face+", "").replace("+face", "")
    systems = [
        name
        for name in result.metrics["system"].unique()
        if name in info["modalities"] or name.startswith(f"{full}:") or name in (result.primary, ablated)
    ]
    if info.get("recipe", {}).get("analyses", {}).get("face_first"):
        _announce_face(result.increments)
    if systems:
        table = Table("system", *(f"{metric} (95% interval)" for metric in shown), "people", box=None)
        table.columns[0].no_wrap = True
        for name in systems:
            cells = [_interval(metrics.loc[name, metric]) for metric in shown]
            table.add_row(name + " *" * (name == result.primary), *cells, str(int(metrics.loc[name, shown[0]]["n"])))
        console.print(f"\nScores ({info['split']['partition']}); * is the primary system")
        _print_table(table)
    else:
        console.print("\nNobody who was tested has both a label and a prediction, so there are no scores.")
    console.print()
    for sentence in dict.fromkeys([*info.get("findings", ()), *info["notes"]]):
        console.print(sentence)
    for lines in filter(None, (section.get("brief") for section in info.get("sections", ()))):
        console.print("\n".join(["", *lines]))
    announce_exclusions(result.exclusions, f" See {result.folder / 'exclusions.csv'}" if result.folder else "")
    if result.folder:
        console.print(f"Report: {result.folder / 'report.html'}")


def announce_exclusions(exclusions: pd.DataFrame, ending: str) -> None:
    if len(exclusions):
        recordings = int((exclusions["modality"] != "").sum())
        counts = {"recording": recordings, "session": len(exclusions) - recordings}
        listed = " and ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)
        console.print(f"Excluded: {listed}.{ending}")


def _announce_face(increments: pd.DataFrame) -> None:
    rows = increments[increments["modality"] == "face"].rename(columns={"gain": "value", "value": "fused"})
    if len(rows):
        table = Table("over", f"gain in {rows['metric'].iloc[0]} (95% interval)", "people", "verdict", box=None)
        for _, row in rows.iterrows():
            table.add_row(row["baseline"], _interval(row), str(row["n"]), row["verdict"])
        console.print("\nWhat the face adds")
        _print_table(table)


def _print_table(table: Table) -> None:
    Console(markup=False, emoji=False, highlight=False, width=200).print(table)  # never cut a name short


def _line(label: str, text: str) -> None:
    console.print(f"{label:<9} {text}")


def _interval(row: pd.Series) -> str:
    return "undefined" if pd.isna(row["value"]) else f"{row['value']:.3f} ({row['low']:.2f} to {row['high']:.2f})"
