"""The sections that compare systems: scores, increments, fusion, and modalities that fail."""

from collections import Counter, defaultdict
from itertools import compress
from typing import Any

import pandas as pd

from trimodal.names import OBSERVED, SystemName, absent_in, degradation_in
from trimodal.report import figures
from trimodal.report.content import Picture, Run, Section, Table, counts, decimals, intervals, p_values, table
from trimodal.report.verdicts import UPPER_LIMIT
from trimodal.report.words import metric_name
from trimodal.stats.increments import REST, UNADJUSTED, improvement
from trimodal.stats.scoring import observed_rows

PREDICTED_AGAINST_TRUE = "predicted_against_true"
_CHANCE = {"auc": 0.5}
_UPPER_LIMITS = "Upper limits apply to models trained on this many people; with more, a gain could be larger."
_TEST_AND_INTERVAL = (
    "The verdict says whether a modality carries information that the others and the known covariates lack. The effect "
    "says whether this system's score moved. In a small cohort a modality often adds while its gain is not shown."
)


def scores_section(run: Run) -> Section:
    everything = run.scores(run.headline_metrics[0]).index
    if everything.empty:
        return Section("Scores")
    modalities, primary = run.info["modalities"], SystemName.parse(run.primary)
    names = {name: SystemName.parse(name) for name in everything}
    controls = [name for name, parts in names.items() if parts.control]
    variants = [name for name, parts in names.items() if parts.encoder]
    per_modality = Counter(names[name].modality for name in variants)
    # A modality with one encoder is the same system under a shorter name.
    everything = everything.drop(
        [name for name in variants if per_modality[names[name].modality] == 1 and names[name].modality in names]
    )
    wanted = [
        run.primary,
        *filter(primary.is_rival, everything),
        primary.without_face(),
        *sorted([*modalities, *variants]),
        *controls,
    ]
    shown = [name for name in dict.fromkeys(wanted) if name in everything]
    panels = {metric_name(one): (run.scores(one).reindex(shown), _CHANCE.get(one)) for one in run.headline_metrics}
    colours = [
        figures.PRIMARY if name == run.primary else figures.CAUTION if name in controls else figures.OTHER
        for name in shown
    ]
    caption = "Scores with 95% intervals. The primary system is blue; shortcuts and baselines are orange."
    own = observed_rows(run.tables["metrics"], run.primary)
    by_metric = {
        "metric": map(metric_name, own["metric"]),
        "value (95% interval)": intervals(own, digits=3),
        "mean over folds": decimals(own["fold_mean"]),
        "SD over folds": decimals(own["fold_sd"]),
    }
    by_system = {
        "system": everything,
        **{metric_name(one): intervals(run.scores(one).reindex(everything), digits=3) for one in run.headline_metrics},
        "people": run.scores(run.headline_metrics[0])["n"].reindex(everything),
    }
    return Section(
        "Scores",
        ["The primary system was named before any scoring. The best of the other rows is flattered by being the best."],
        [
            Picture("systems", caption, figures.forest(shown, panels, colours), wide=True),
            *_predicted_against_true(run),
            *table("primary", f"The primary system, {run.primary}.", by_metric),
            *table("systems", "Every system, each on the people whom it could score.", by_system, folded=True),
        ],
    )


def _predicted_against_true(run: Run) -> list[Picture]:
    """In bins, since a point for each person would show their score."""
    bins = run.tables["reliability"]
    if run.has_classes or bins.empty:
        return []
    caption = (
        "Predicted against true scores. Sessions are grouped by their prediction into equally filled bins, and each "
        "point is a bin's two means, with the 95% interval of the true one. Calibrated predictions lie on the "
        "diagonal, and better ones spread further along it."
    )
    drawing = figures.predicted_against_true(bins["observed"], bins["predicted"], (bins["low"], bins["high"]))
    return [Picture(PREDICTED_AGAINST_TRUE, caption, drawing)]


def increments_section(run: Run) -> Section:
    rows, shares = run.tables["increments"], run.tables["shapley"]
    if rows.empty:
        return Section("What each modality adds")
    # The face over `speech+text` is the face over the rest, where those are all the others.
    others = "+".join(sorted(set(run.info["modalities"]) - {"face"}))
    rows = rows[(rows["modality"] != "face") | (rows["baseline"] != others)]
    rest = "the rest" if len(run.info["modalities"]) > 1 else "chance"
    labels = [
        f"{one} over {rest}, unadjusted" if base == UNADJUSTED else f"{one} over {rest if base == REST else base}"
        for one, base in zip(rows["modality"], rows["baseline"], strict=True)
    ]
    colours = [
        {"adds": figures.PRIMARY, "confounded": figures.CAUTION}.get(verdict, figures.OTHER)
        for verdict in rows["verdict"]
    ]
    metric = metric_name(rows["metric"].iloc[0])
    drawn = (rows["baseline"] != UNADJUSTED).to_numpy()  # that row has another test, but the same gain
    panel = {f"improvement in {metric}": (rows.assign(value=rows["gain"])[drawn], 0)}
    picture = figures.forest(list(compress(labels, drawn)), panel, list(compress(colours, drawn)))
    gains = {
        "modality": labels,
        "with": decimals(rows["value"], 2),
        "without": decimals(rows["reference_value"], 2),
        "gain (95% interval)": intervals(rows, "gain", sign="+"),
        "people": rows["n"],
        "p": p_values(rows["p_value"]),
        "p, Holm": p_values(rows["p_holm"]),
        "verdict": rows["verdict"],
        "effect": rows["effect"],
    }
    if rows["adjusted_gain"].notna().any():
        gains["gain, covariates balanced"] = intervals(rows, "adjusted_gain", "adjusted_", sign="+")
    margins = run.tables["equivalence"]
    equivalence = {
        "modality": margins["modality"],
        "over": margins["baseline"],
        "gain (95% interval)": intervals(margins, "gain", sign="+"),
        "margin": margins["margin"],
        "equivalent": margins["equivalent"].tolist(),
    }
    shapley = {
        "modality": shares["modality"],
        "value (95% interval)": intervals(shares, sign="+"),
        "share": decimals(shares["share"], 2),
        "people": shares["n"],
    }
    said = run.info["answers"]["channels"]
    return Section(
        "What each modality adds",
        [
            *(paragraph.removesuffix(UPPER_LIMIT) for paragraph in said),
            _UPPER_LIMITS if any(paragraph.endswith(UPPER_LIMIT) for paragraph in said) else "",
            _TEST_AND_INTERVAL if run.info["evidence"]["refitted"] and not run.is_from_first_release else "",
        ],
        [
            Picture("increments", "Gains with 95% intervals. Blue: adds. Orange: confounded.", picture, wide=True),
            *table("increments", f"{metric} with and without the modality, on the people who have both.", gains),
            *table("equivalence", "Equivalent: the whole interval of the gain lies inside the margin.", equivalence),
            *table("shapley", f"Each modality's Shapley share of the gain in {metric} over chance.", shapley),
        ],
    )


def fusion_section(run: Run) -> Section:
    metric = run.headline_metrics[0]
    scores = run.scores(metric)
    names = map(SystemName.parse, scores.index)
    fused = [name for name in names if name.rule and set(name.modalities) <= set(run.info["modalities"])]
    if not fused:
        return Section("Fusion")
    largest_first = sorted(fused, key=lambda name: -len(name.modalities))
    subsets = list(dict.fromkeys("+".join(name.modalities) for name in largest_first))
    rules = list(dict.fromkeys(name.rule for name in fused))
    by_subset = {
        rule: scores["value"].reindex([f"{subset}:{rule}" for subset in subsets]).astype(float) for rule in rules
    }
    full = [f"{subsets[0]}:{rule}" for rule in rules]
    by_rule: dict[str, Any] = {"rule": rules}
    by_rule |= {metric_name(one): intervals(run.scores(one).reindex(full), digits=3) for one in run.headline_metrics}
    if "costs" in run.tables:
        costs = run.tables["costs"].set_index("system").reindex(full)
        by_rule |= {"parameters": counts(costs["parameters"].round()), "seconds a fold": decimals(costs["fit_seconds"])}
    caption = f"{metric_name(metric)} when trained on each subset."
    on_subsets = table("subsets", caption, {"modalities": subsets, **by_subset})
    return Section(
        "Fusion",
        ["Every rule sees the same folds and features. A late rule's size and time leave out the heads beneath it."],
        [
            *table("fusion", f"The rules over {subsets[0]}.", by_rule),
            *(on_subsets if len(subsets) > 1 else []),
        ],
    )


def failures_section(run: Run) -> Section:
    metric, metrics = run.headline_metrics[0], run.tables["metrics"]
    rows = metrics[metrics["metric"] == metric]
    rivals = filter(SystemName.parse(run.primary).is_rival, rows["system"].unique())
    rows = rows[rows["system"].isin([run.primary, *rivals])]
    if rows["condition"].nunique() < 2:
        return Section("When modalities fail")
    rules = [SystemName.parse(name).rule or name for name in rows["system"]]
    scores = rows.assign(rule=rules).pivot(index="condition", columns="rule", values="value")
    scores = scores.reindex(index=rows["condition"].unique(), columns=list(dict.fromkeys(rules)))
    parts = [*_missing(run, scores, metric), *_degraded(scores, metric)]
    return Section("When modalities fail", ["Every model stays as it was trained, on the clean data."], parts)


def _missing(run: Run, scores: pd.DataFrame, metric: str) -> list[Picture]:
    conditions = [name for name in scores.index if absent_in(name)]
    if not conditions:
        return []
    shown = [OBSERVED, *conditions]
    present = pd.DataFrame({one: [one not in absent_in(name) for name in shown] for one in run.info["modalities"]})
    picture = figures.presence_grid(present, scores.loc[shown], improvement(metric) > 0)
    caption = (
        f"{metric_name(metric)} of each rule with modalities masked at test. A filled dot is a modality that remains."
    )
    return [Picture("missing", caption, picture, wide=True)]


def _degraded(scores: pd.DataFrame, metric: str) -> list[Picture | Table]:
    strengths: dict[str, dict[float, str]] = defaultdict(lambda: {0.0: OBSERVED})
    for condition in scores.index:
        if found := degradation_in(condition):
            kind, strength = found
            strengths[kind.replace("_", " ")][strength] = condition
    if not strengths:
        return []
    panels = {
        degradation: {rule: (sorted(own), scores.loc[[own[one] for one in sorted(own)], rule]) for rule in scores}
        for degradation, own in strengths.items()
    }
    caption = "The test recordings were degraded and encoded again. Those left unusable count as missing: see Coverage."
    return [Picture("degraded", caption, figures.small_multiples(panels, ("strength", metric_name(metric))), wide=True)]


def further_sections(run: Run) -> list[Section]:
    """What a recipe's own analyses add: `run.json` lists each with a title, its text and the tables to show."""
    sections = []
    for section in run.info.get("sections", ()):
        parts: list[Table | Picture] = []
        for name, caption in section["tables"].items():
            rows = run.tables[name]
            if name == "learning_curve" and len(rows):
                parts.append(Picture(name, caption, _learning_curve(rows)))
            parts += table(name, caption, dict(rows.rename(columns=metric_name)), len(rows) > 25)
        sections.append(Section(section["title"], section["text"], parts))
    return sections


def _learning_curve(rows: pd.DataFrame) -> figures.Drawing:
    by_system = [own for _, own in rows.groupby("system", sort=False)]
    names = ("primary", "without the face")
    series = {name: (own["training_people"], own["value"]) for name, own in zip(names, by_system, strict=False)}
    band = by_system[0]["training_people"], by_system[0]["low"], by_system[0]["high"]
    return figures.curves(series, ("training people", metric_name(rows["metric"].iloc[0])), band=band, marked=True)
