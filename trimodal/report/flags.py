"""What to distrust, largest first.

Each flag gets a size from 0 to 1 on the scale of a proportion of variance, so that flags of different kinds can be
ordered. A lead over chance behaves like a correlation, and is squared. The size orders sentences and is never shown.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from typing import Any

from trimodal.corpora.acquisition import describe_fact
from trimodal.markup import figure, with_limits
from trimodal.media.headers import TEXT_ORIGIN
from trimodal.report.words import interval, listed, metric_name, p_value
from trimodal.stats.increments import improvement

Row = Mapping[str, Any]
Flag = tuple[float, str]
MINOR = "Minor:"
_MINOR_VARIANCE = 0.05
_AS_GOOD = 0.9
"""The proportion of the primary system's lead over chance from which a shortcut does about as well."""


def ranked_flags(rows: Mapping[str, Sequence[Row]]) -> list[str]:
    """`rows` holds the rows of `acquisition`, `shortcuts`, `subgroup_gaps` and `confounders`."""
    flagged = {name: [row for row in own if row.get("flagged")] for name, own in rows.items()}
    flags = [
        *_headers(flagged["acquisition"]),
        *_shortcuts(rows["shortcuts"]),
        *map(_gap, flagged["subgroup_gaps"]),
        *_confounders(flagged["confounders"]),
    ]
    return [sentence for _, sentence in sorted(flags, key=lambda flag: -flag[0])]


def _headers(flagged: Sequence[Row]) -> Iterator[Flag]:
    def size(row: Row) -> float:
        return row["value"] if row["metric"] == "r2" else ((row["value"] - row["chance"]) / (1 - row["chance"])) ** 2

    if flagged:
        facts = listed([describe_fact(row) for row in sorted(flagged, key=size, reverse=True)])
        warning = "The system may be recognising how or when people were recorded."
        files = "files" if any(row["covariate"] == TEXT_ORIGIN for row in flagged) else "files' headers"
        yield max(map(size, flagged)), f"The {files} follow the label: {facts}. {warning}"


def _shortcuts(rows: Sequence[Row]) -> Iterator[Flag]:
    """Those that clearly beat chance, and those that do as well as the primary system, clearly or not."""
    for row in rows:
        better = improvement(row["metric"])
        lead, primary_lead = (better * (row[name] - row["chance"]) for name in ("value", "primary_value"))
        as_good = better * (row["value"] - row["primary_value"]) >= 0 and (isnan(lead) or lead > 0)
        reached = 1 if as_good else lead / primary_lead if lead > 0 else 0
        if not (row["flagged"] or reached >= _AS_GOOD):
            continue
        chance = "" if isnan(lead) else f" and {figure(row['chance'])} for chance"
        sentence = (
            f"Shortcut: {row['description']} alone ({row['system']}) reaches {metric_name(row['metric'])} "
            f"{with_limits(row)}, beside {figure(row['primary_value'])} for the primary system{chance}."
        )
        if reached >= _AS_GOOD:
            sentence += f" That is {'at least' if as_good else 'nearly'} as good as the primary system"
            sentence += "." if row["flagged"] else ", though not clearly better than chance."
        yield reached**2, sentence + (" The system may be using it." if row["flagged"] else "")


def _gap(row: Row) -> Flag:
    span = max(row["value"], row["other_value"]) if row["metric"] == "rmse" else 0.5
    return min((row["gap"] / span) ** 2, 1), (
        f"The system does not work equally for everyone. By {row['covariate']}, {metric_name(row['metric'])} is "
        f"{figure(row['value'])} for {row['group']} and {figure(row['other_value'])} for {row['other']}, a gap of "
        f"{figure(row['gap'], '+')} ({interval(row['low'], row['high'], '+')})."
    )


def _confounders(flagged: Sequence[Row]) -> Iterator[Flag]:
    """A sentence for each that matters, and one for all that explain little."""
    minor = []
    for row in sorted(flagged, key=lambda row: -row["r2"]):
        if row["r2"] < _MINOR_VARIANCE:
            minor.append(f"{row['covariate']} ({row['r2']:.1%})")
            continue
        explained = f"which explains {row['r2']:.0%} of its variance (Holm-adjusted {p_value(row['p_holm'])})"
        yield row["r2"], f"Among people with the same label, the prediction depends on {row['covariate']}, {explained}."
    if minor:
        yield -1, f"{MINOR} given the label, a small part of the prediction's variance depends on {listed(minor)}."
