"""The sections that reviewers ask for: Table 1, adjusted scores, no-skill baselines and repeated visits."""

import pandas as pd

from trimodal.report.content import Run, Section, counts, decimals, intervals, table
from trimodal.report.words import metric_name
from trimodal.stats.covariates import RECORDING_DURATION


def participants_section(run: Run) -> Section:
    rows = run.tables["participants"]
    everyone = rows[rows["label"] == "all"].set_index(["covariate", "group"])
    named = {"target": "score to be predicted", RECORDING_DURATION: f"{RECORDING_DURATION} in seconds"}
    names = [
        named.get(name, name) if group in ("all", "known") else f"{name}: {group}" for name, group in everyone.index
    ]
    columns = {"": names}
    for label, own in rows.groupby("label", sort=False):
        aligned = own.set_index(["covariate", "group"]).reindex(everyone.index)
        columns[str(label)] = [_cell(row) for _, row in aligned.iterrows()]
    caption = (
        "Table 1. The people who were scored: counts, or the mean (SD) of those whose value is known. Someone whose "
        "label changes counts in each class. Small groups and cells are left out, so the rest may not add up."
    )
    return Section("Participants", parts=table("participants", caption, columns))


def _cell(row: pd.Series) -> str:
    people = counts([row["people"]])[0]
    if pd.isna(row["mean"]):
        return people
    return f"{row['mean']:.1f} ({row['sd']:.1f})" + ("" if pd.isna(row["people"]) else f", n = {people}")


def baselines_section(run: Run) -> Section:
    no_skill, adjusted = run.tables["no_skill"], run.tables["adjusted"]
    own = adjusted[adjusted["system"] == run.primary].set_index("metric").reindex(no_skill["metric"])
    columns = {"metric": map(metric_name, no_skill["metric"]), "primary system": intervals(no_skill)}
    if len(adjusted):
        columns["covariates balanced"] = intervals(own)
    columns["always the largest class" if run.has_classes else "always the mean"] = decimals(no_skill["constant"])
    columns["random guesses"] = decimals(no_skill["random"])
    caption = "The primary system, with 95% intervals, beside two systems of no skill."
    return Section("Adjusted scores and no-skill baselines", parts=table("no_skill", caption, columns))


def visits_section(run: Run) -> Section:
    rows = run.tables["agreement"]
    columns = {
        "agreement": rows["level"].map({"between": "between people", "within": "within people"}),
        "metric": map(metric_name, rows["metric"]),
        "value (95% interval)": intervals(rows),
        "people": rows["n"],
    }
    caption = (
        "Between people compares each person's mean label and mean estimate. Within people compares each visit's "
        "deviation from those means, and so says whether change is tracked."
    )
    return Section("Repeated visits", parts=table("agreement", caption, columns))
