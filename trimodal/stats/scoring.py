"""All the tables that follow from a table of predictions, with no refitting."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trimodal.corpora.acquisition import TEST_COLUMNS
from trimodal.learning.target import Kind
from trimodal.names import OBSERVED, SystemName
from trimodal.stats import clinical, descriptives, increments, subgroups
from trimodal.stats.balancing import balanced
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.confounds import confounder_rows
from trimodal.stats.covariates import ACQUISITION, adjusted_for, terms_of
from trimodal.stats.crosstab import crosstab_rows
from trimodal.stats.increments import Tests
from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.settings import EvidenceSettings

METRIC_COLUMNS = ["system", "condition", "metric", "value", "low", "high", "fold_mean", "fold_sd", "n", "sessions"]
COLUMNS = {
    "metrics": " ".join(METRIC_COLUMNS),
    "increments": "modality baseline metric gain low high n p_value p_holm verdict effect "
    "system reference value reference_value p_shuffle p_residual adjusted_gain adjusted_low adjusted_high reason",
    "adjusted": "system metric value low high n",
    "equivalence": "modality baseline metric gain low high margin equivalent",
    "shapley": "modality metric value low high share n",
    "label_permutation": "metric observed null_mean null_high p_value permutations",
    "shortcuts": "system description metric value low high chance primary_value n flagged",
    "confounders": "covariate r2 p_value p_holm n flagged",
    "acquisition": TEST_COLUMNS,
    "confusion": "label prediction sessions",
    "per_class": "class metric value low high people",
    "curves": "system threshold sensitivity specificity precision",
    "calibration": "measure value low high n",
    "reliability": "predicted observed low high sessions",
    "predictive_values": "prevalence source ppv ppv_low ppv_high npv npv_low npv_high",
    "net_benefit": "threshold net_benefit low high treat_all",
    "subgroups": "covariate group metric value low high n sessions positives",
    "coverage": "system condition covariate group people sessions answered coverage low high",
    "risk_coverage": "ranking coverage risk",
    "subgroup_gaps": "covariate group other metric value other_value gap low high n other_n p_holm flagged",
    "participants": "label covariate group people mean sd",
    "crosstab": "covariate group other_covariate other people",
    "no_skill": "metric value low high constant random",
    "agreement": "level metric value low high n",
    "flow": "stage people sessions",
}

_NOT_RUN = "evidence.permutations is 0"
_NO_FEATURES = "only a run on the features can test that"
Rows = dict[str, Sequence[tuple]]


def observed_rows(table: pd.DataFrame, system: str) -> pd.DataFrame:
    """A system's predictions, metrics or coverage with nothing masked or degraded."""
    return table[(table["system"] == system) & (table["condition"] == OBSERVED)]


def metric_table(predictions: pd.DataFrame, kind: Kind, draws: int = 2000) -> pd.DataFrame:
    """`metrics.csv` of a `predictions.csv`."""
    return pd.DataFrame(metric_rows(PredictionArrays.of(predictions, kind, draws)), columns=METRIC_COLUMNS)


def metric_rows(arrays: PredictionArrays) -> list[tuple]:
    if not arrays.series:
        return []
    metrics, people, sessions = arrays.metrics(), arrays.n, arrays.per_repeat()
    spreads = {name: _mean_and_sd(values) for name, values in arrays.by_fold().items()}
    return [
        (*series, name, *estimate.row(at), *spreads[name][at], people[at], round(sessions[at]))
        for at, series in enumerate(arrays.series)
        if people[at]
        for name, estimate in metrics.items()
    ]


def seed_table(predictions: pd.DataFrame, kind: Kind) -> pd.DataFrame:
    """The spread of each metric over training seeds, from predictions with a `seed` column. People are held fixed."""
    values = pd.concat(metric_table(own, kind, draws=1) for _, own in predictions.groupby("seed"))
    spread = values.groupby(["system", "metric"], sort=False)["value"]
    return spread.agg(mean="mean", sd="std", lowest="min", highest="max", seeds="count").reset_index()


def _mean_and_sd(values: np.ndarray) -> np.ndarray:
    mean, folds = mean_of_defined(values, axis=1), (~np.isnan(values)).sum(axis=1)
    variance = mean_of_defined((values - mean[:, None]) ** 2, axis=1) * folds / np.where(folds > 1, folds - 1, np.nan)
    return np.column_stack([mean, np.sqrt(variance)])


@dataclass(frozen=True)
class PermutationTests:
    """The results of the tests that need the features, which only a run has."""

    increments: Tests = field(default_factory=dict)
    label_permutation: Sequence[tuple] = ()
    covariates: Sequence[str] = ()
    """Those that the tests allowed for."""
    transfer: str = ""
    """The column whose groups are the folds, if the tests asked about transfer between them."""


@dataclass(frozen=True, eq=False)
class Scores:
    tables: dict[str, pd.DataFrame]
    """By the names of their files."""
    metric: str
    """The one that gains are measured in."""
    strata: list[str]
    """The columns that say where and how people were recorded."""
    covariates: list[str]
    """Those that were adjusted for."""


def score_predictions(
    predictions: pd.DataFrame,
    kind: Kind,
    classes: Sequence[str],
    primary: str,
    settings: EvidenceSettings,
    *,
    covariates: pd.DataFrame | None = None,
    stages: Mapping[str, pd.DataFrame] | None = None,
    tests: PermutationTests | None = None,
    confounders: Sequence[str] = (),
    seed: int = 0,
) -> Scores:
    """Every table of results.

    `predictions` is laid out as `predictions.csv`, where `threshold` and `quality` are optional; increments come from
    the systems whose names list modalities. `covariates` has `participant`, `session`, and a column for each thing
    to form subgroups by. `stages` holds the sessions that were left at each step before `tested`.
    `confounders` are the covariates that nearly fix the label.
    """
    tests = tests or PermutationTests()
    arrays = PredictionArrays.of(predictions, kind, settings.bootstrap, seed)
    known = pd.DataFrame(index=arrays.sessions.index)
    if covariates is not None and len(covariates.columns) > 2:
        known = arrays.sessions.merge(covariates, how="left").drop(columns=["participant", "session"])
        known = known.loc[:, known.nunique(dropna=False) > 1]
    adjusting = adjusted_for(known, settings.adjust)
    adjusted = list(dict.fromkeys([*tests.covariates, *adjusting]))
    metric, flow = increments.gain_metric(arrays), {**(stages or {}), "tested": arrays.sessions}
    rows: Rows = {"metrics": metric_rows(arrays)}
    if primary in arrays.systems and (own := arrays.observed(primary)).counted.any():
        flow["scored"] = arrays.sessions[own.counted[0].any(axis=0)]
        terms = terms_of(adjusting, arrays.people, descriptives.FEWEST_IN_A_GROUP)
        even = balanced(arrays.observed(*arrays.systems), terms) if terms else None
        untested = increments.IncrementTest(reason=_NO_FEATURES if settings.permutations else _NOT_RUN)
        asked = defaultdict(lambda: untested, tests.increments)
        gains = increments.increment_rows(arrays, even, primary, metric, asked, adjusted, confounders)
        rows |= _by_modality(arrays, primary, classes, known, metric) | _clinical(own, classes, settings)
        rows |= {
            "increments": gains,
            "adjusted": _adjusted_rows(even) if even else [],
            "equivalence": _equivalence_rows(gains, settings.margin) if settings.margin else [],
            "shapley": increments.shapley_rows(arrays, primary, metric),
            "shortcuts": increments.shortcut_rows(arrays, primary, metric),
            "confounders": confounder_rows(own, known, settings.permutations, seed),
            "label_permutation": tests.label_permutation,
            "participants": descriptives.participant_rows(own, classes, known, "shortcut:duration" in arrays.systems),
            "no_skill": descriptives.no_skill_rows(arrays, primary),
            "agreement": descriptives.agreement_rows(own),
        }
    rows["flow"] = [(stage, sessions["participant"].nunique(), len(sessions)) for stage, sessions in flow.items()]
    tables = {name: pd.DataFrame(list(rows.get(name, ())), columns=names.split()) for name, names in COLUMNS.items()}
    return Scores(tables, metric, [name for name in ACQUISITION if name in known], adjusted)


def _adjusted_rows(even: PredictionArrays) -> list[tuple]:
    metrics, people = even.metrics(), even.n
    return [
        (system, name, *estimate.row(at), people[at])
        for at, system in enumerate(even.systems)
        if people[at]
        for name, estimate in metrics.items()
    ]


def _equivalence_rows(gains: Sequence[tuple], margin: float) -> list[tuple]:
    """Two one-sided tests at 2.5% each: the whole 95% interval of the gain lies inside the margin."""
    return [
        (modality, baseline, metric, gain, low, high, margin, bool(-margin < low and high < margin))
        for modality, baseline, metric, gain, low, high, *_ in gains
        if baseline != increments.UNADJUSTED
    ]


def _by_modality(
    arrays: PredictionArrays, primary: str, classes: Sequence[str], covariates: pd.DataFrame, metric: str
) -> Rows:
    parts, own = SystemName.parse(primary), arrays.observed(primary)
    systems = [name for name in dict.fromkeys([primary, *parts.modalities]) if name in arrays.systems]
    stressed = [(system, condition) for system, condition in arrays.series if system == primary]
    covered = dict.fromkeys([(primary, OBSERVED), *stressed, *((system, OBSERVED) for system in systems)])
    groups = subgroups.groups_of(covariates, arrays.people)
    curved = [
        name
        for name in dict.fromkeys([primary, parts.without_face(), *systems])
        if name in arrays.systems and arrays.observed(name).has_probabilities and not arrays.unordered
    ]
    return {
        "curves": clinical.curve_rows(clinical.two_classes(arrays.observed(*curved))) if curved else [],
        "subgroups": subgroups.subgroup_rows(own, groups),
        "crosstab": crosstab_rows(own, classes, groups),
        "subgroup_gaps": subgroups.gap_rows(own, groups, metric),
        "coverage": subgroups.coverage_rows(
            arrays.take([arrays.series.index(one) for one in covered]), classes, groups
        ),
    }


def _clinical(own: PredictionArrays, classes: Sequence[str], settings: EvidenceSettings) -> Rows:
    rows: Rows = {
        "risk_coverage": subgroups.risk_coverage_rows(own),
        "confusion": clinical.confusion_rows(own, classes),
    }
    if own.unordered:  # no class is the positive one, so there is no screening to describe
        return rows | {"per_class": clinical.per_class_rows(own, classes)}
    screen = clinical.two_classes(own)
    metrics = screen.metrics() if classes else {}
    if own.has_probabilities or not classes:
        rows["calibration"] = clinical.calibration_rows(screen, metrics)
        rows["reliability"] = clinical.reliability_rows(screen)
    if classes:
        rows["predictive_values"] = clinical.predictive_rows(screen, metrics, settings.prevalence)
    if own.has_probabilities:
        rows["net_benefit"] = clinical.net_benefit_rows(screen)
    return rows
