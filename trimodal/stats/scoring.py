"""All the evidence that follows from a table of predictions, with no refitting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from trimodal.learning.target import Kind
from trimodal.stats import clinical, increments, subgroups, summary
from trimodal.stats.bootstrap import OBSERVED, PredictionArrays, class_names
from trimodal.stats.confounds import ACQUISITION, acquisition_strata, confounder_rows, separates
from trimodal.stats.findings import answers
from trimodal.stats.increments import Tests
from trimodal.stats.settings import ALPHA, EvidenceSettings
from trimodal.stats.wording import INTERVALS, tests_used

COLUMNS = {
    "metrics": " ".join(summary.COLUMNS),
    "increments": "modality baseline metric gain low high n p_value p_holm verdict "
    "system reference value reference_value p_shuffle p_residual",
    "shapley": "modality metric value low high share n",
    "label_permutation": "metric observed null_mean null_high p_value permutations",
    "shortcuts": "system description metric value low high chance primary_value n flagged",
    "confounders": "covariate r2 p_value p_holm n flagged",
    "confusion": "label prediction sessions",
    "curves": "system threshold sensitivity specificity precision",
    "calibration": "measure value low high n",
    "reliability": "predicted observed low high sessions",
    "predictive_values": "prevalence source ppv ppv_low ppv_high npv npv_low npv_high",
    "net_benefit": "threshold net_benefit low high treat_all",
    "subgroups": "covariate group metric value low high n sessions positives",
    "coverage": "system condition covariate group people sessions answered coverage low high",
    "risk_coverage": "ranking coverage risk",
    "flow": "stage people sessions",
}

Rows = dict[str, Sequence[tuple]]


@dataclass(frozen=True)
class Refitted:
    """What only the one who fitted the systems can add."""

    increments: Tests = field(default_factory=dict)
    label_permutation: Sequence[tuple] = ()


def score_predictions(
    predictions: pd.DataFrame,
    kind: Kind,
    primary: str,
    settings: EvidenceSettings | None = None,
    *,
    covariates: pd.DataFrame | None = None,
    classes: Sequence[str] = (),
    target: str = "the given label",
    flow: Sequence[tuple[str, pd.DataFrame]] = (),
    refitted: Refitted | None = None,
    seed: int = 0,
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Tables by the names of their files, and facts for `run.json`.

    `predictions` is laid out as `predictions.csv`, where `threshold` and `quality` are optional; increments come from
    the systems whose names list modalities. `covariates` has `participant`, `session`, and a column for each thing
    to form subgroups by. `target` is a phrase for the label. `flow` holds the stages before `tested`, each with its
    sessions.
    """
    settings, refitted = settings or EvidenceSettings(), refitted or Refitted()
    arrays = PredictionArrays.of(predictions, kind, settings.bootstrap, seed)
    known = pd.DataFrame(index=arrays.sessions.index)
    if covariates is not None and len(covariates.columns) > 2:
        known = arrays.sessions.merge(covariates, how="left").drop(columns=["participant", "session"])
        known = known.loc[:, known.nunique(dropna=False) > 1]
    strata = [name for name in ACQUISITION if name in known]
    confounded = bool(strata) and separates(acquisition_strata(known), arrays.truth)
    metric, stages = increments.gain_metric(arrays), [*flow, ("tested", arrays.sessions)]
    rows: Rows = {"metrics": summary.metric_rows(arrays) if arrays.series else []}
    if primary in arrays.systems and (own := arrays.observed(primary)).counted.any():
        names = list(classes) or (["0", "1"] if kind == "binary" else class_names(predictions))
        stages.append(("scored", arrays.sessions[own.counted[0].any(axis=0)]))
        rows |= _by_channel(arrays, primary, names, known) | _clinical(own, names, settings)
        rows |= {
            "increments": increments.increment_rows(arrays, primary, metric, refitted.increments, confounded),
            "shapley": increments.shapley_rows(arrays, primary, metric),
            "shortcuts": increments.shortcut_rows(arrays, primary, metric),
            "confounders": confounder_rows(own, known, settings.permutations, seed),
            "label_permutation": refitted.label_permutation,
        }
    rows["flow"] = [(stage, sessions["participant"].nunique(), len(sessions)) for stage, sessions in stages]
    tables = {name: pd.DataFrame(list(rows.get(name, ())), columns=names.split()) for name, names in COLUMNS.items()}
    said = answers(tables, primary, target, strata, settings.permutations)
    evidence = {
        "metric": metric,
        "alpha": ALPHA,
        "bootstrap": settings.bootstrap,
        "permutations": settings.permutations,
        "refitted": bool(refitted.increments),
        "strata": strata,
        "confounded": confounded,
        "intervals": {name: about for name, about in INTERVALS.items() if rows.get(name)},
        "tests": tests_used(tables, settings.permutations, strata),
    }
    findings = [*said["face"], *said["channels"], *said["distrust"]]
    return tables, {"findings": findings, "answers": said, "evidence": evidence}


def _by_channel(arrays: PredictionArrays, primary: str, classes: Sequence[str], covariates: pd.DataFrame) -> Rows:
    systems = [name for name in dict.fromkeys([primary, *increments.modalities_of(primary)]) if name in arrays.systems]
    stressed = [(system, condition) for system, condition in arrays.series if system == primary]
    covered = dict.fromkeys([(primary, OBSERVED), *stressed, *((system, OBSERVED) for system in systems)])
    groups = subgroups.groups_of(covariates, arrays.people)
    curved = [name for name in systems if arrays.observed(name).has_probabilities]
    return {
        "curves": clinical.curve_rows(clinical.two_classes(arrays.observed(*curved))) if curved else [],
        "subgroups": subgroups.subgroup_rows(arrays.observed(primary), groups),
        "coverage": subgroups.coverage_rows(
            arrays.take([arrays.series.index(one) for one in covered]), classes, groups
        ),
    }


def _clinical(own: PredictionArrays, classes: Sequence[str], settings: EvidenceSettings) -> Rows:
    screen = clinical.two_classes(own)
    metrics = screen.metrics() if classes else {}
    rows: Rows = {"risk_coverage": subgroups.risk_coverage_rows(own)}
    if own.has_probabilities or not classes:
        rows["calibration"] = clinical.calibration_rows(screen, metrics)
        rows["reliability"] = clinical.reliability_rows(screen)
    if classes:
        rows["confusion"] = clinical.confusion_rows(own, classes)
        rows["predictive_values"] = clinical.predictive_rows(screen, metrics, settings.prevalence)
    if own.has_probabilities:
        rows["net_benefit"] = clinical.net_benefit_rows(screen)
    return rows
