"""A result in the terminal."""

import pandas as pd
from rich.console import Console
from rich.table import Table

from trimodal.markup import with_limits
from trimodal.names import OBSERVED, SystemName
from trimodal.results.result import Result
from trimodal.terminal import console, counted


def announce_result(result: Result) -> None:
    if console.quiet:
        return
    if result.info["recipe"].get("analyses", {}).get("face_first"):
        _announce_face(result.increments)
    _announce_scores(result)
    console.print()
    for sentence in dict.fromkeys([*result.info["findings"], *result.info["notes"]]):
        console.print(sentence)
    for section in result.info.get("sections", ()):
        if section.get("brief"):
            console.print("\n".join(["", *section["brief"]]))
    if len(result.exclusions):
        whole = result.exclusions[result.exclusions["modality"] == ""]
        sessions = len(whole.drop_duplicates(["participant", "session"]))
        counts = {"recording": len(result.exclusions) - len(whole), "session": sessions}
        listed = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        console.print(f"Excluded: {listed}." + (f" See {result.folder / 'exclusions.csv'}" if result.folder else ""))
    if result.folder:
        console.print(f"Report: {result.folder / 'report.html'}")


def _announce_scores(result: Result) -> None:
    """Of each modality, of each rule over all of them, and of the primary rule without the face."""
    shown = ("mae", "ccc") if result.info["target"]["kind"] == "score" else ("macro_f1", "auc")
    metrics = result.metrics[result.metrics["condition"] == OBSERVED].set_index(["system", "metric"]).sort_index()
    primary = SystemName.parse(result.primary)
    wanted = {*result.info["modalities"], result.primary, primary.without_face()}
    systems = [name for name in result.metrics["system"].unique() if name in wanted or primary.is_rival(name)]
    if not systems:
        console.print("\nNobody who was tested has both a label and a prediction, so there are no scores.")
        return
    table = Table("system", *(f"{metric} (95% interval)" for metric in shown), "people", box=None)
    table.columns[0].no_wrap = True
    for name in systems:
        cells = [_interval(metrics.loc[name, metric]) for metric in shown]
        table.add_row(
            f"{name} *" if name == result.primary else name, *cells, str(int(metrics.loc[name, shown[0]]["n"]))
        )
    console.print(f"\nScores ({result.info['split']['partition']}); * is the primary system")
    _print_table(table)


def _announce_face(increments: pd.DataFrame) -> None:
    rows = increments[increments["modality"] == "face"].rename(columns={"gain": "value", "value": "fused"})
    if len(rows):
        table = Table(
            "over", f"gain in {rows['metric'].iloc[0]} (95% interval)", "people", "verdict", "effect", box=None
        )
        for _, row in rows.iterrows():
            table.add_row(row["baseline"], _interval(row), str(row["n"]), row["verdict"], row["effect"])
        console.print("\nWhat the face adds")
        _print_table(table)


def _print_table(table: Table) -> None:
    Console(markup=False, emoji=False, highlight=False, width=200).print(table)  # never cut a name short


def _interval(row: pd.Series) -> str:
    return "undefined" if pd.isna(row["value"]) else with_limits(row.to_dict(), digits=3)
