"""The screening result that follows from a prediction of ordered classes."""

import pandas as pd

from trimodal.analyses.bench import Analysis, Bench
from trimodal.evidence.clinical import two_classes
from trimodal.evidence.summary import COLUMNS, metric_rows

_TITLE = "The binary result"


def derived_binary(bench: Bench) -> Analysis:
    target = bench.experiment.target
    if target.kind != "ordered":
        said = (
            "No binary result was derived, since the target has no severity levels. Give three or more classes as the "
            "label, or cut a score into them, for example with --set 'target.cutoff=[5, 10]'"
        )
        return Analysis(_TITLE, [said], brief=[said])
    panel = two_classes(bench.panel(bench.systems, bench.outcomes))
    table = pd.DataFrame(metric_rows(panel), columns=COLUMNS).drop(columns=["condition", "sessions"])
    contrast = f"'{target.classes[0]}' against the other levels"
    own = table[(table["system"] == bench.primary) & table["metric"].isin(["accuracy", "macro_f1"])]
    figures = [f"{row.metric} {row.value:.3f} ({row.low:.2f} to {row.high:.2f})" for row in own.itertuples()]
    return Analysis(
        _TITLE,
        [f"The same predictions, read as {contrast}. Nothing was fitted again."],
        {"binary_metrics": table},
        {"binary_metrics": "Each system's binary result, with 95% intervals over people"},
        [f"Binary result, {contrast}: {', '.join(figures)}."] if figures else [],
    )
