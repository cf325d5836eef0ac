"""Published figures beside those of the run."""

from collections.abc import Mapping

import pandas as pd

from trimodal.analyses.base import Analysis, spread_text
from trimodal.analyses.settings import Publication
from trimodal.cross_validation.systems import OBSERVED

_PREFIXES = {"metrics": "", "score_metrics": "", "binary_metrics": "binary_"}
_COLUMNS = ["system", "metric", "published", "published_sd", "this_run", "this_run_sd", "source", "note"]


def beside_published(
    publications: Mapping[str, Publication], tables: Mapping[str, pd.DataFrame], synthetic: bool
) -> Analysis:
    """The terminal gets the first publication alone."""
    ours: dict[tuple[str, str], tuple[float, float]] = {}
    for name, prefix in _PREFIXES.items():
        for row in tables[name].to_dict("records") if name in tables else ():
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
        f"this run {spread_text(row.this_run, row.this_run_sd)}" + f"; {row.note}" * bool(row.note)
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
