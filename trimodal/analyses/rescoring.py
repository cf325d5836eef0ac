"""Other readings of the same fits: as a binary result, seed by seed, and beside published figures."""

from collections.abc import Mapping

import pandas as pd

from trimodal.analyses.base import Analysis, FittedSystems, spread_text
from trimodal.analyses.settings import Publication
from trimodal.cross_validation.loop import seed_predictions
from trimodal.markup import with_limits
from trimodal.names import OBSERVED
from trimodal.stats.clinical import two_classes
from trimodal.stats.scoring import METRIC_COLUMNS, metric_rows, seed_table

_TITLE = "The binary result"
_PREFIXES = {"metrics": "", "score_metrics": "", "binary_metrics": "binary_"}
_COLUMNS = ["system", "metric", "published", "published_sd", "this_run", "this_run_sd", "source", "note"]


def derived_binary(fitted: FittedSystems) -> Analysis:
    target = fitted.experiment.target
    if target.kind != "ordered":
        said = (
            "No binary result was derived, since the target has no severity levels. Give ordered classes as the "
            "label, or cut a score into them, for example with --set 'target.cutoff=[5, 10]'"
        )
        return Analysis(_TITLE, [said], brief=[said])
    arrays = two_classes(fitted.arrays(fitted.systems, fitted.results))
    table = pd.DataFrame(metric_rows(arrays), columns=METRIC_COLUMNS).drop(columns=["condition", "sessions"])
    contrast = f"'{target.classes[0]}' against the other levels"
    own = table[(table["system"] == fitted.primary) & table["metric"].isin(["accuracy", "macro_f1"])]
    figures = [f"{row['metric']} {with_limits(row, digits=3)}" for row in own.to_dict("records")]
    return Analysis(
        _TITLE,
        [f"The same predictions, read as {contrast}. Nothing was fitted again."],
        {"binary_metrics": table},
        {"binary_metrics": "Each system's binary result, with 95% intervals over people"},
        [f"Binary result, {contrast}: {', '.join(figures)}."] if figures else [],
    )


def by_seed(fitted: FittedSystems) -> Analysis | None:
    """None if no learner has several seeds."""
    predictions = seed_predictions(fitted.systems, fitted.results, fitted.experiment, fitted.sessions)
    if predictions.empty:
        return None
    text = (
        "The scores elsewhere are those of the average over seeds, with intervals over people. This is the other kind "
        "of spread: the same people and folds, with each seed's fit alone."
    )
    table = seed_table(predictions, fitted.experiment.target.kind)
    return Analysis("Training seeds", [text], {"seeds": table}, {"seeds": "Each metric over training seeds"})


def beside_published(
    publications: Mapping[str, Publication], tables: Mapping[str, pd.DataFrame], synthetic: bool
) -> Analysis:
    """The terminal gets the first publication alone."""
    ours: dict[tuple[str, str], tuple[float, float]] = {}
    for name, prefix in _PREFIXES.items():
        for row in tables.get(name, pd.DataFrame()).to_dict("records"):
            if row.get("condition", OBSERVED) == OBSERVED:
                ours.setdefault((row["system"], prefix + row["metric"]), (row["fold_mean"], row["fold_sd"]))
    rows = [
        (one.system, one.metric, one.value, one.sd, *ours.get((one.system, one.metric), (None, None)), name, one.note)
        for name, publication in publications.items()
        for one in publication.figures
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[2:6], float))
    caution = "This run's data are synthetic, so the two" if synthetic else "Unless the data are the same, the two"
    first = next(iter(publications))
    lines = [
        f"  {row.system} {row.metric}: published {spread_text(row.published, row.published_sd)}, "
        f"this run {spread_text(row.this_run, row.this_run_sd)}" + (f"; {row.note}" if row.note else "")
        for row in table[table["source"] == first].itertuples()
    ]
    return Analysis(
        "Published figures",
        [
            "The published figures are quoted, and were not computed here. This run's are means over its folds, with "
            f"their sample standard deviation. {caution} cannot be compared.",
            *(f"Source '{name}': {publication.source}" for name, publication in publications.items()),
        ],
        {"published": table},
        {"published": "Published figures beside this run's"},
        [f"Published, beside this run's means over folds. {publications[first].source}", *lines],
    )
