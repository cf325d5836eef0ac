"""The figure that comes of choosing fusion weights or feature counts on the people who are scored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from trimodal.analyses.bench import Analysis, Bench, spread_text
from trimodal.errors import UserError
from trimodal.evidence.gains import improvement
from trimodal.fusion.late import Bayesian, Pooling, search_weights
from trimodal.heads.estimator import EstimatorHead
from trimodal.protocol.loop import Outcomes, as_opinion, cross_predict
from trimodal.protocol.predictor import Forecast
from trimodal.protocol.systems import OBSERVED, System, lineage

_COUNT_METRICS = {"binary": "f1_positive", "ordered": "macro_f1", "score": "mae"}
_COLUMNS = ["system", "metric", "nested", "nested_sd", "optimistic", "optimistic_sd", "gap", "chosen_on_test"]

Choice = tuple[str, str, pd.Series]
"""What was chosen, the metric that chose it, and that metric in each fold."""


def optimistic_figures(bench: Bench) -> Analysis | None:
    """None if no system searches for weights or a count."""
    rows, bench = [], replace(bench, draws=1)
    for system in bench.systems:
        if not (choice := _best_weights(bench, system) or _best_count(bench, system)):
            continue
        chosen, metric, best = choice
        nested = _by_fold(bench, [system], bench.outcomes, metric).iloc[0]
        gap = improvement(metric) * (best.mean() - nested.mean())
        rows.append((system.name, metric, nested.mean(), nested.std(), best.mean(), best.std(), gap, chosen))
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=_COLUMNS)
    own = table[table["system"].isin([system.name for system in lineage(bench.systems, bench.primary)])]
    return Analysis(
        "Optimistic figures",
        [
            "These are not results. An optimistic figure is the best of a search over the very people who are scored, "
            "so it overstates what new people would get. The nested figure, which made the same choice on training "
            "people alone, is the result. Both are means over folds, and the gap is how much better the search looks."
        ],
        {"optimistic": table},
        {"optimistic": "Optimistic figures, chosen on the test people, beside the nested results"},
        [
            f"Optimistic, not a result: {row.system} has {row.metric} {spread_text(row.optimistic, row.optimistic_sd)} "
            f"with {row.chosen_on_test} chosen on the test people; nested, {spread_text(row.nested, row.nested_sd)}."
            for row in (own if len(own) else table.head(1)).itertuples()
        ],
    )


def searched_counts(system: System) -> list[int]:
    head = system.learner
    return sorted(set(head.counts)) if isinstance(head, EstimatorHead) and head.selection and head.counts[1:] else []


def _best_weights(bench: Bench, system: System) -> Choice | None:
    rule, target, folds = system.learner, bench.experiment.target, bench.experiment.folds
    if not (isinstance(rule, Pooling) and rule.weights == "grid"):
        return None
    tested = np.concatenate([fold.test for fold in folds])
    if isinstance(rule, Bayesian) and rule.prior == "training" and target.kind == "binary":
        everyone = np.union1d(tested, folds[0].train)
        rule = rule.model_copy(update={"prior": float(np.nanmean(target.values[everyone]))})
    opinions = [as_opinion(name, _all_folds(bench.outcomes, name)) for name in system.inputs]
    counted = target.labelled[tested] & np.any([opinion.present for opinion in opinions], axis=0)
    if not counted.any():
        return None
    number = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    rows = [np.flatnonzero(counted & (number == at)) for at in range(len(folds))]
    weights, scores = search_weights(rule, opinions, target.values[tested], rows)
    chosen = ", ".join(f"{name} {weight:.2f}" for name, weight in zip(system.inputs, weights, strict=True))
    return f"weights {chosen}", "rmse" if target.kind == "score" else "macro_f1", pd.Series(scores)


def _all_folds(outcomes: Outcomes, name: str) -> Forecast:
    parts = (vars(outcome.tests[OBSERVED]).values() for outcome in outcomes[name])
    return Forecast(*map(np.concatenate, zip(*parts, strict=True)))


def _best_count(bench: Bench, system: System) -> Choice | None:
    """The smallest count with the best score."""
    if not (system.learner and (counts := searched_counts(system))):
        return None
    width = bench.experiment.blocks[system.inputs[0]].values.shape[1]
    fixed: dict[int, System] = {}
    outcomes: Outcomes = {}
    for count in sorted({min(count, width) for count in counts}):
        head = system.learner.model_copy(update={"counts": [count]})
        one = replace(system, name=f"{system.name}@optimistic {count}", learner=head)
        with suppress(UserError):  # a count that the estimator refuses drops out, as in the nested search
            outcomes |= cross_predict([one], bench.experiment, bench.pool, bench.memo)
            fixed[count] = one
    metric = _COUNT_METRICS[bench.experiment.target.kind]
    scores = _by_fold(bench, list(fixed.values()), outcomes, metric).set_axis(list(fixed))
    merit = (improvement(metric) * scores.mean(axis=1)).round(12).dropna()
    if merit.empty:
        return None
    best = int(merit.idxmax())
    return f"{best} feature{'s' * (best != 1)}", metric, scores.loc[best]


def _by_fold(bench: Bench, systems: Sequence[System], outcomes: Outcomes, metric: str) -> pd.DataFrame:
    return pd.DataFrame(bench.panel(systems, outcomes).by_fold()[metric])
