"""The figure that comes of choosing fusion weights or feature counts on the people who are scored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from trimodal.analyses.base import Analysis, FittedSystems, spread_text
from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.fitting import FoldResults
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import System, lineage
from trimodal.errors import UserError
from trimodal.fusion.late import Bayesian, Pooling, search_weights
from trimodal.heads.estimator import EstimatorHead
from trimodal.learning.learner import any_present
from trimodal.names import OBSERVED
from trimodal.stats.increments import improvement
from trimodal.terminal import counted

_COUNT_METRICS = {"binary": "f1_positive", "ordered": "macro_f1", "categories": "macro_f1", "score": "mae"}
_COLUMNS = ["system", "metric", "nested", "nested_sd", "optimistic", "optimistic_sd", "gap", "chosen_on_test"]

Choice = tuple[str, str, pd.Series]
"""What was chosen, the metric that chose it, and that metric in each fold."""


def optimistic_figures(fitted: FittedSystems) -> Analysis | None:
    """None if no system searches for weights or a count."""
    rows, fitted = [], replace(fitted, draws=1)
    for system in fitted.systems:
        if not (choice := _best_weights(fitted, system) or _best_count(fitted, system)):
            continue
        chosen, metric, best = choice
        nested = _by_fold(fitted, [system], fitted.results, metric).iloc[0]
        gap = improvement(metric) * (best.mean() - nested.mean())
        rows.append((system.name, metric, nested.mean(), nested.std(), best.mean(), best.std(), gap, chosen))
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=_COLUMNS)
    own = table[table["system"].isin([system.name for system in lineage(fitted.systems, fitted.primary)])]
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
    return (
        sorted(set(head.counts)) if isinstance(head, EstimatorHead) and head.selection and len(head.counts) > 1 else []
    )


def _best_weights(fitted: FittedSystems, system: System) -> Choice | None:
    rule, target, folds = system.learner, fitted.experiment.target, fitted.experiment.folds
    if not (isinstance(rule, Pooling) and rule.weights == "grid"):
        return None
    tested = np.concatenate([fold.test for fold in folds])
    if isinstance(rule, Bayesian) and rule.prior == "training" and target.kind == "binary":
        everyone = np.union1d(tested, folds[0].train)
        rule = rule.model_copy(update={"prior": float(np.nanmean(target.values[everyone]))})
    blocks = [_all_folds(fitted.results, name).as_block(name) for name in system.inputs]
    scored = target.labelled[tested] & any_present(blocks)
    if not scored.any():
        return None
    number = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    rows = [np.flatnonzero(scored & (number == at)) for at in range(len(folds))]
    weights, scores = search_weights(rule, blocks, target.values[tested], rows)
    chosen = ", ".join(f"{name} {weight:.2f}" for name, weight in zip(system.inputs, weights, strict=True))
    return f"weights {chosen}", "rmse" if target.kind == "score" else "macro_f1", pd.Series(scores)


def _all_folds(results: FoldResults, name: str) -> Predictions:
    return Predictions.concatenated(result.tests[OBSERVED] for result in results[name])


def _best_count(fitted: FittedSystems, system: System) -> Choice | None:
    """The smallest count with the best score."""
    if not (system.learner and (counts := searched_counts(system))):
        return None
    width = fitted.experiment.blocks[system.inputs[0]].width
    fixed: dict[int, System] = {}
    results: FoldResults = {}
    for count in sorted({min(count, width) for count in counts}):
        head = system.learner.model_copy(update={"counts": [count]})
        one = replace(system, name=f"{system.name}@optimistic {count}", learner=head)
        with suppress(UserError):  # a count that the estimator refuses drops out, as in the nested search
            results |= cross_predict([one], fitted.experiment, fitted.pool, fitted.checkpoints)
            fixed[count] = one
    metric = _COUNT_METRICS[fitted.experiment.target.kind]
    scores = _by_fold(fitted, list(fixed.values()), results, metric).set_axis(list(fixed))
    merit = (improvement(metric) * scores.mean(axis=1)).round(12).dropna()
    if merit.empty:
        return None
    best = int(merit.idxmax())
    return counted(best, "feature"), metric, scores.loc[best]


def _by_fold(fitted: FittedSystems, systems: Sequence[System], results: FoldResults, metric: str) -> pd.DataFrame:
    return pd.DataFrame(fitted.arrays(systems, results).by_fold()[metric])
