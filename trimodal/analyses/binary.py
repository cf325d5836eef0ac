"""The screening result that follows from a prediction of ordered classes."""

import pandas as pd

from trimodal.analyses.base import Analysis, FittedSystems
from trimodal.stats.clinical import two_classes
from trimodal.stats.summary import COLUMNS, metric_rows

_TITLE = "The binary result"


def derived_binary(fitted: FittedSystems) -> Analysis:
    target = fitted.experiment.target
    if target.kind != "ordered":
        said = (
            "No binary result was derived, since the target has no severity levels. Give three or more classes as the "
            "label, or cut a score into them, for example with --set 'target.cutoff=[5, 10]'"
        )
        return Analysis(_TITLE, [said], brief=[said])
    arrays = two_classes(fitted.arrays(fitted.systems, fitted.results))
    table = pd.DataFrame(metric_rows(arrays), columns=COLUMNS).drop(columns=["condition", "sessions"])
    contrast = f"'{target.classes[0]}' against the other levels"
    own = table[(table["system"] == fitted.primary) & table["metric"].isin(["accuracy", "macro_f1"])]
    figures = [f"{row.metric} {row.value:.3f} ({row.low:.2f} to {row.high:.2f})" for row in own.itertuples()]
    return Analysis(
        _TITLE,
        [f"The same predictions, read as {contrast}. Nothing was fitted again."],
        {"binary_metrics": table},
        {"binary_metrics": "Each system's binary result, with 95% intervals over people"},
        [f"Binary result, {contrast}: {', '.join(figures)}."] if figures else [],
    )
