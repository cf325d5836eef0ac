"""What each training seed gives alone."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from trimodal.cross_validation.loop import Experiment, FoldResults, cross_predict
from trimodal.cross_validation.systems import System, lineage
from trimodal.cross_validation.tables import prediction_table


def seed_predictions(
    systems: Sequence[System], results: FoldResults, experiment: Experiment, sessions: pd.DataFrame
) -> pd.DataFrame:
    """The observed rows of `prediction_table` with a `seed` column, for each system that draws on several seeds.

    A late rule is fitted again on its channels' n-th seeds. The table is empty if no learner has more than one.
    """
    counts = {name: count for name, own in results.items() if (count := max(len(one.seeds) for one in own))}
    observed, tables = replace(experiment, conditions=experiment.conditions[:1]), []
    depths = {
        system.name: min((counts[one.name] for one in lineage(systems, system.name) if one.name in counts), default=0)
        for system in systems
    }
    for seed in range(max(depths.values())):
        varied = [system for system in systems if depths[system.name] > seed]
        known = {name: own for name, own in results.items() if not depths.get(name)}
        for name in counts.keys() & {system.name for system in varied}:
            known[name] = [one.seeds[seed] if one.seeds else one for one in results[name]]
        alone = cross_predict(varied, observed, known=known)
        tables.append(prediction_table(varied, alone, observed, sessions).assign(seed=seed))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
