"""`compare`."""

from pathlib import Path
from typing import Annotated

import typer


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders of runs on the same people and split.")],
    system: Annotated[list[str] | None, typer.Option(help="A system of each run. Default: its primary one.")] = None,
    metric: Annotated[str | None, typer.Option(help="Default: auc, or rmse for a score.")] = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the pairs.")] = None,
) -> None:
    """Test whether runs on the same people and split differ."""
    import trimodal
    from trimodal.tables import write_table
    from trimodal.terminal import console

    found = trimodal.compare(runs, system or (), metric)
    console.print(f"Test: {found.method}. A positive gain favours the first.")
    for pair in found.pairs.itertuples():
        ranked = (
            f"; Nemenyi p = {pair.p_nemenyi:.2g}, Cliff's delta {pair.cliffs_delta:+z.2f}" if found.friedman else ""
        )
        console.print(
            f"{pair.first} against {pair.second}\n  {pair.metric} {pair.first_value:.3f} against "
            f"{pair.second_value:.3f} on {pair.n} people: gain {pair.gain:+z.3f} (95% interval {pair.low:+z.3f} to "
            f"{pair.high:+z.3f}), p = {pair.p_value:.2g}, Holm-adjusted {pair.p_holm:.2g}{ranked}"
        )
    if found.friedman and found.ranks is not None:
        console.print(
            "Friedman: chi-squared {statistic:.2f} over {blocks:g} blocks, p = {p_value:.2g}; Nemenyi's critical "
            "difference in mean rank is {critical_difference:.2f}.".format(**found.friedman)
        )
        for row in found.ranks.itertuples():
            console.print(f"  {row.mean_rank:5.2f}  {row.system}")
    if out:
        write_table(found.pairs, out)
