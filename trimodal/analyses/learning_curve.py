"""How the score grows with the number of training people."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trimodal.analyses.base import Analysis, FittedSystems
from trimodal.cross_validation.folds import Experiment, FoldRows
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import lineage
from trimodal.learning.learner import Inner, can_learn_from
from trimodal.names import SystemName
from trimodal.stats.increments import gain_metric

PARTS = 4


def learning_curve(fitted: FittedSystems) -> Analysis:
    """The primary system, and the same rule without the face, on a quarter, a half and three quarters of each fold."""
    experiment = fitted.experiment
    wanted = dict.fromkeys([fitted.primary, SystemName.parse(fitted.primary).without_face()])
    shown = [system for name in wanted for system in fitted.systems if system.name == name]
    needed = {part.name for system in shown for part in lineage(fitted.systems, system.name)}
    systems, rows = [one for one in fitted.systems if one.name in needed], []
    for parts in range(1, PARTS + 1):
        folds = [_smaller(fold, experiment, parts) for fold in experiment.folds]
        if not all(can_learn_from(experiment.target.take(one.train), experiment.people[one.train]) for one in folds):
            continue
        known = fitted.results if parts == PARTS else {}
        results = cross_predict(systems, replace(experiment, folds=folds), fitted.pool, known=known)
        arrays = fitted.arrays(shown, results)
        metric, people = gain_metric(arrays), np.mean([len(np.unique(experiment.people[one.train])) for one in folds])
        scores = arrays.metrics()[metric]
        rows += [(name, round(people), metric, *scores.row(at), arrays.n[at]) for at, name in enumerate(arrays.systems)]
    table = pd.DataFrame(rows, columns=["system", "training_people", "metric", "value", "low", "high", "n"])
    own = table[table["system"] == fitted.primary]
    points = ", ".join(f"{row.value:.2f} with {row.training_people}" for row in own.itertuples())
    text = (
        "The systems were fitted again on nested, stratified parts of each fold's training people, and tested on the "
        "same people as before. A curve that still rises says that more people would help."
    )
    caption = "Scores by the number of training people, with 95% intervals over the test people"
    brief = f"Learning curve, {own['metric'].iloc[0]} by training people: {points}."
    return Analysis("Learning curve", [text], {"learning_curve": table}, {"learning_curve": caption}, [brief])


def _smaller(fold: FoldRows, experiment: Experiment, parts: int) -> FoldRows:
    people, strata = experiment.people[fold.train], experiment.target.take(fold.train).strata
    inner = Inner(people, strata, experiment.seed + fold.repeat, PARTS)
    kept = np.sort(np.concatenate([rows for _, rows in inner.folds[:parts]]))
    validation = fold.validation[kept] if fold.validation is not None and fold.validation[kept].any() else None
    return replace(fold, train=fold.train[kept], validation=validation)
