"""The evidence of a run: every table that follows from its predictions, or from refitting."""

from typing import Any

import pandas as pd

from trimodal.evidence.summary import metric_table
from trimodal.parallel import Pool
from trimodal.protocol.loop import Memo, Outcomes
from trimodal.runs.study import Study

INCREMENT_COLUMNS = ["modality", "baseline", "metric", "gain", "low", "high", "n", "p_value", "p_holm", "verdict"]


def assess(
    study: Study, outcomes: Outcomes, predictions: pd.DataFrame, pool: Pool, memo: Memo | None
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Tables by the names of their files, and facts for `run.json`."""
    plan = study.plan
    metrics = metric_table(predictions, plan.target.kind, plan.recipe.settings.evidence.bootstrap, plan.seed)
    return {"predictions": predictions, "metrics": metrics, "increments": pd.DataFrame(columns=INCREMENT_COLUMNS)}, {}
