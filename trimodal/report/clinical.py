"""The sections for a clinical reader: discrimination, calibration, shortcuts, subgroups and who was left out."""

from typing import Any

import numpy as np
import pandas as pd

from trimodal.names import OBSERVED, SystemName
from trimodal.report import figures
from trimodal.report.content import Picture, Run, Section, Table, counts, decimals, intervals, p_values, table
from trimodal.report.words import metric_name
from trimodal.stats.descriptives import FEWEST_IN_A_GROUP

_UNIT: dict[str, Any] = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
_DIAGONAL = ([0, 1], [0, 1])


def clinical_section(run: Run) -> Section:
    calibration, values = run.tables["calibration"], run.tables["predictive_values"]
    measures = {
        "measure": map(metric_name, calibration["measure"]),
        "value (95% interval)": intervals(calibration),
        "people": calibration["n"],
    }
    predictive = {
        "prevalence": [
            f"{value:.0%} ({source})" for value, source in zip(values["prevalence"], values["source"], strict=True)
        ],
        "positive predictive value": intervals(values, "ppv", "ppv_", percent=True),
        "negative predictive value": intervals(values, "npv", "npv_", percent=True),
    }
    ordered = run.info["target"]["kind"] == "ordered"
    return Section(
        "Clinical reading",
        ["Curves and predictive values set the lowest class against the others."] if ordered else [],
        [
            *_discrimination(run),
            *_reliability(run),
            *_net_benefit(run),
            *_per_class(run),
            *_confusion(run),
            *table("calibration", "Calibration: ideally intercept 0 and slope 1.", measures),
            *table(
                "predictive_values",
                "Predictive values with 95% intervals, if sensitivity and specificity carry over to that prevalence.",
                predictive,
            ),
        ],
    )


def _discrimination(run: Run) -> list[Picture]:
    groups = run.tables["curves"].groupby("system", sort=False)
    faceless = SystemName.parse(run.primary).without_face()
    alone = "" if SystemName.parse(faceless).rule else f" ({faceless})"
    labels = {faceless: f"without the face{alone}", run.primary: "primary"}
    by_system = {labels.get(str(name), str(name)): rows for name, rows in groups}
    if not by_system:
        return []
    roc = {name: (np.r_[0, 1 - rows["specificity"]], np.r_[0, rows["sensitivity"]]) for name, rows in by_system.items()}
    precision = {name: (rows["sensitivity"], rows["precision"]) for name, rows in by_system.items()}
    prevalence = next(iter(by_system.values()))["precision"].iloc[-1]
    return [
        Picture(
            "roc",
            f"ROC, with points {FEWEST_IN_A_GROUP} or more people apart and the folds pooled. Its area can therefore "
            "differ from the AUC, which compares within folds.",
            figures.curves(roc, ("1 − specificity", "sensitivity"), _DIAGONAL, **_UNIT),
        ),
        Picture(
            "precision_recall",
            "Precision against recall, at this cohort's prevalence (dashed).",
            figures.curves(precision, ("recall", "precision"), ([0, 1], [prevalence] * 2), **_UNIT),
        ),
    ]


def _reliability(run: Run) -> list[Picture]:
    bins = run.tables["reliability"]
    if bins.empty or not run.has_classes:
        return []
    picture = figures.curves(
        {"primary": (bins["predicted"], bins["observed"])},
        ("predicted probability", "proportion of positives"),
        _DIAGONAL,
        (bins["predicted"], bins["low"], bins["high"]),
        marked=True,
    )
    return [Picture("reliability", "Reliability, in equally filled bins with 95% intervals.", picture)]


def _net_benefit(run: Run) -> list[Picture]:
    rows = run.tables["net_benefit"]
    if len(rows) < 2:
        return []
    x = rows["threshold"]
    picture = figures.curves(
        {"primary": (x, rows["net_benefit"]), "refer everyone": (x, rows["treat_all"])},
        ("threshold probability", "net benefit"),
        ([x.min(), x.max()], [0, 0]),
        (x, rows["low"], rows["high"]),
        ylim=(-0.1, max(rows["high"].max(), rows["treat_all"].max(), 0) + 0.03),
    )
    return [Picture("net_benefit", "Net benefit with its 95% interval; referring nobody is 0.", picture)]


def _per_class(run: Run) -> list[Table | Picture]:
    rows = run.tables["per_class"]
    if rows.empty:
        return []
    by_metric = {metric_name(str(name)): own.set_index("class") for name, own in rows.groupby("metric", sort=False)}
    people = by_metric["sensitivity"]["people"]
    panels = {name: (by_metric[name], chance) for name, chance in (("AUC", 0.5), ("sensitivity", 1 / len(people)))}
    panels = {name: panel for name, panel in panels.items() if panel[0]["value"].notna().all()}
    picture = figures.forest(list(people.index), panels, [figures.PRIMARY] * len(people))
    columns = {"": ["people", *by_metric]}
    for name, own in rows.groupby("class", sort=False):
        columns[f"class {name}"] = [*counts(own["people"].head(1)), *intervals(own)]
    caption = "The same in figures. Calibration is ideally intercept 0 and slope 1."
    return [
        Picture("per_class", "Each class against the rest, with 95% intervals.", picture, wide=True),
        *table("per_class", caption, columns),
    ]


def _confusion(run: Run) -> list[Table]:
    rows = run.tables["confusion"]
    called = {
        name if name == "abstained" else f"called {name}": counts(own["sessions"])
        for name, own in rows.groupby("prediction", sort=False)
    }
    return table("confusion", "Sessions, as a mean over repeats.", {"true class": rows["label"].unique(), **called})


def shortcuts_section(run: Run) -> Section:
    shortcuts, confounders = run.tables["shortcuts"], run.tables["confounders"].sort_values("r2", ascending=False)
    alone = {
        "predicting from": shortcuts["description"],
        f"{metric_name(run.headline_metrics[0])} (95% interval)": intervals(shortcuts),
        "chance": decimals(shortcuts["chance"]),
        "primary system": decimals(shortcuts["primary_value"]),
        "people": shortcuts["n"],
        "beats chance": shortcuts["flagged"].tolist(),
    }
    partial = {
        "covariate": confounders["covariate"],
        "proportion of variance": decimals(confounders["r2"]),
        "p, Holm": p_values(confounders["p_holm"]),
        "people": confounders["n"],
        "flagged": confounders["flagged"].tolist(),
    }
    facts = run.tables["acquisition"]
    headers = {
        "fact": facts["covariate"],
        "balanced accuracy" if run.has_classes else "R²": decimals(facts["value"], 2),
        "chance": decimals(facts["chance"], 2),
        "p, Holm": p_values(facts["p_holm"]),
        "people": facts["n"],
        "follows the label": facts["flagged"].tolist(),
    }
    return Section(
        "Shortcuts and confounders",
        parts=[
            *table("acquisition", "How well each fact of the files' headers predicts the label alone.", headers),
            *table("shortcuts", "What a ridge head reaches on each shortcut alone.", alone),
            *table("confounders", "How far the prediction depends on each covariate, given the label.", partial),
        ],
    )


def subgroups_section(run: Run) -> Section:
    rows = run.tables["subgroups"]
    groups = rows.drop_duplicates(["covariate", "group"]).set_index(["covariate", "group"])
    columns = {
        "group": [f"{covariate}: {group}" for covariate, group in groups.index],
        "people": groups["n"],
        "sessions": counts(groups["sessions"]),
    }
    if run.has_classes and not run.has_categories:
        columns["positive"] = counts(groups["positives"])
    for metric, own in rows.groupby("metric", sort=False):
        columns[metric_name(str(metric))] = intervals(own.set_index(["covariate", "group"]).reindex(groups.index))
    caption = (
        f"The primary system, in groups of {FEWEST_IN_A_GROUP} or more, with 95% intervals. A dash is a figure that is "
        "undefined, or withheld to protect a few people."
    )
    return Section("Subgroups", parts=[*table("subgroups", caption, columns), *_gaps(run)])


def _gaps(run: Run) -> list[Table | Picture]:
    rows = run.tables["subgroup_gaps"]
    if rows.empty:
        return []
    labels = (rows["covariate"] + ": " + rows["group"] + " minus " + rows["other"]).tolist()
    colours = [figures.CAUTION if flagged else figures.OTHER for flagged in rows["flagged"]]
    title = f"gap in {metric_name(rows['metric'].iloc[0])}"
    columns = {
        "groups": labels,
        f"{title} (95% interval)": intervals(rows, "gap", sign="+"),
        "people": map(" and ".join, zip(counts(rows["n"]), counts(rows["other_n"]), strict=True)),
        "p, Holm": p_values(rows["p_holm"]),
    }
    caption = "Gaps between groups, with 95% intervals. Orange ones survive Holm's adjustment."
    picture = figures.forest(labels, {title: (rows.assign(value=rows["gap"]), 0)}, colours)
    return [Picture("subgroup_gaps", caption, picture, wide=True), *table("subgroup_gaps", "The same gaps.", columns)]


def coverage_section(run: Run) -> Section:
    rows, risks = run.tables["coverage"], run.tables["risk_coverage"]
    own = (rows["system"] == run.primary) & (rows["condition"] == OBSERVED)
    caption = "Sessions without a prediction stay in the denominators of these 95% intervals."
    if (rows[own & (rows["covariate"] == "all")]["coverage"] == 1).any():  # then every group's row would say the same
        rows = rows[~own | (rows["covariate"] == "all")]
        own = own[rows.index]

    def columns(part: pd.DataFrame, labels: list[str]) -> dict:
        return {
            "of": labels,
            "people": part["people"],
            "sessions": counts(part["sessions"]),
            "answered": counts(part["answered"]),
            "coverage": intervals(part, "coverage", percent=True),
        }

    groups = [
        group if covariate == "all" else f"{covariate}: {group}"
        for covariate, group in rows[own][["covariate", "group"]].to_numpy()
    ]
    others = rows[~own & (rows["covariate"] == "all")]
    names = [
        condition if system == run.primary else system
        for system, condition in others[["system", "condition"]].to_numpy()
    ]
    parts: list[Table | Picture] = [
        *table("coverage", f"The primary system. {caption}", columns(rows[own], groups)),
        *table(
            "coverage_by_condition",
            "Coverage of each modality, and in each condition.",
            columns(others, names),
            folded=True,
        ),
    ]
    if len(risks):
        series = {f"by {name}": (part["coverage"], part["risk"]) for name, part in risks.groupby("ranking", sort=False)}
        picture = figures.curves(series, ("coverage", "error rate" if run.has_classes else "MAE"), xlim=(0, 1.02))
        caption = f"Error when only the best sessions, {' or '.join(series)}, are answered."
        parts.append(Picture("risk_coverage", caption, picture))
    return Section("Coverage", parts=parts)


def people_section(run: Run) -> Section:
    flow, rows = run.tables["flow"], run.tables["exclusions"]
    columns = {
        "of": rows["modality"].replace("", "the session"),
        "reason": rows["reason"],
        "count": counts(rows["count"]),
        "people": [f"under {FEWEST_IN_A_GROUP}" if pd.isna(count) else f"{count:.0f}" for count in rows["people"]],
    }
    for index, name in enumerate(run.info["target"]["classes"]):
        if rows[f"class {index}"].notna().any():
            columns[f"class {name}"] = counts(rows[f"class {index}"])
    stages = {"stage": flow["stage"], "people": counts(flow["people"]), "sessions": counts(flow["sessions"])}
    return Section(
        "People and exclusions",
        ["Nothing was excluded."] if rows.empty else [],
        [
            *table("flow", "From the data to the scores.", stages),
            *table("exclusions", "What was left out. The run's own exclusions.csv has each case.", columns),
        ],
    )
