"""Task ablation: a system trained and tested again on every combination of the tasks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trimodal.analyses.base import Analysis, FittedSystems, find_system, require_system
from trimodal.analyses.settings import MOST_TASKS, TaskSettings
from trimodal.cross_validation.folds import Experiment
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import System, lineage
from trimodal.errors import UserError, suggest
from trimodal.learning.blocks import Block
from trimodal.learning.target import Kind
from trimodal.names import OBSERVED, subsets
from trimodal.significance import ALPHA
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.clinical import two_classes
from trimodal.stats.comparison import rank_systems
from trimodal.stats.increments import gain_metric

NO_TASK = "no task"
_TITLE = "Task ablation"
_CAPTIONS = {
    "task_ablation": "Each combination of tasks, with 95% intervals over people; the best mean rank is the lowest",
    "task_friedman": "Friedman's test of whether the combinations differ, and Nemenyi's critical difference in rank",
    "task_pairs": "Each pair of combinations; a positive Cliff's delta favours the first",
}


def check_tasks(settings: TaskSettings, tasks: Collection[str], systems: Sequence[System], kind: Kind) -> None:
    place = "analyses.tasks"
    for name in settings.systems:
        require_system(systems, name, f"{place}.systems")
    if task := next((task for task in settings.only if task not in tasks), None):
        raise UserError(f"{place}.only: the data have no task '{task}'. {suggest(task, tasks)}")
    chosen = sorted(set(settings.only or tasks))
    if len(chosen) < 2:
        raise UserError(
            f"{place}: there are no tasks to combine, only '{chosen[0]}'. Name each item's task in the manifest's "
            f"`task` column, or do without: --set {place}=none"
        )
    if len(chosen) > MOST_TASKS:
        raise UserError(
            f"{place}: {len(chosen)} tasks have {2 ** len(chosen) - 1:,} combinations. Group them into at most "
            f'{MOST_TASKS}, or choose some: --set \'{place}.only=["{chosen[0]}", "{chosen[1]}"]\''
        )
    if settings.metric and (settings.metric in ("mae", "rmse", "ccc")) != (kind == "score"):
        other = "rmse" if kind == "score" else "auc"
        raise UserError(f"{place}.metric: {settings.metric} does not suit this target. Set it to {other}, for one.")


def ablate_tasks(fitted: FittedSystems, settings: TaskSettings) -> Analysis:
    found: list[dict[str, pd.DataFrame]] = []
    said = []
    for name in settings.systems or [fitted.primary]:
        system = find_system(fitted.systems, name)
        arrays = _every_combination(fitted, system, settings.only) if system else None
        if system is None or arrays is None:
            said.append(f"Tasks, {name}: not compared, since fewer than two have usable data from the same people.")
            continue
        tables = _compared(arrays, settings.metric or gain_metric(arrays))
        found.append({key: table.assign(system=system.name)[["system", *table]] for key, table in tables.items()})
        said.append(f"Tasks, {system.name}: {_verdict(tables)}")
    method = (
        "Each system was trained and tested again on every combination of tasks, on the same folds, and is scored on "
        "the people whom all its combinations answered. Folds share training people, so the p-values are approximate. "
        "The best combination is the best of many, so its figure is not an estimate for new people."
    )
    joined = {name: pd.concat([one[name] for one in found], ignore_index=True) for name in _CAPTIONS if found}
    return Analysis(_TITLE, [method, *said], joined, _CAPTIONS if found else {}, said)


def tasks_of(blocks: Iterable[Block]) -> set[str]:
    sessions = (parts for block in blocks if block.parts is not None for parts in block.parts[block.present])
    return {part.task or NO_TASK for parts in sessions for part in parts}


def on_tasks(block: Block, tasks: Collection[str]) -> Block:
    """Pooled again from the items of these tasks."""
    if tasks_of([block]).isdisjoint(tasks):
        return block.keeping(False)
    return block.refiltered(lambda part: (part.task or NO_TASK) in tasks)


def _every_combination(fitted: FittedSystems, system: System, only: Collection[str]) -> PredictionArrays | None:
    """A series for each combination that answers anybody. What reads the same items twice is fitted once."""
    parts, experiment = lineage(fitted.systems, system.name), fitted.experiment
    has = {name: tasks_of([block]) for name, block in experiment.blocks.items()}
    reach = _reach(parts, experiment, has)
    tasks = sorted(task for task in reach[system.name] if task in only or not only)
    if len(tasks) < 2:
        return None

    def renamed(name: str, own: set[str], subset: Collection[str]) -> str:
        """These names keep each fit apart in the checkpoints."""
        return name if own <= set(subset) else f"{name}@tasks {sorted(own.intersection(subset))}"

    systems, blocks = {}, dict(experiment.blocks)
    for subset in subsets(tasks):
        for part in parts:
            inputs = tuple(renamed(name, (reach if part.late else has)[name], subset) for name in part.inputs)
            new = renamed(part.name, reach[part.name], subset)
            systems[new] = replace(part, name=new, inputs=inputs)
            for old, name in zip(part.inputs, inputs, strict=True):
                if not part.late and name not in blocks:
                    blocks[name] = on_tasks(blocks[old], subset)
    wider = replace(experiment, blocks=blocks)
    results = cross_predict(list(systems.values()), wider, fitted.pool, fitted.checkpoints, known=fitted.results)
    whole = [systems[renamed(system.name, reach[system.name], subset)] for subset in subsets(tasks)]
    series = [(" + ".join(subset), OBSERVED) for subset in subsets(tasks)]
    arrays = replace(fitted.arrays(whole, results), series=series)
    arrays = arrays.take(np.flatnonzero(arrays.n).tolist()).paired()
    return arrays if len(arrays.series) > 1 and arrays.counted.any() else None


def _reach(parts: Sequence[System], experiment: Experiment, has: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """For each system, the tasks whose items it draws on."""
    reach: dict[str, set[str]] = {}
    for part in parts:
        if part.learner and not part.late:
            read = part.learner.reads([experiment.blocks[name] for name in part.inputs])
            reach[part.name] = {task for block in read for task in has[block.name]}
        else:
            reach[part.name] = {task for name in part.inputs for task in reach[name]}
    return reach


def _compared(arrays: PredictionArrays, metric: str) -> dict[str, pd.DataFrame]:
    friedman, ranks, pairs = rank_systems(arrays, metric)
    estimate = arrays.metrics()[metric]
    scores = pd.DataFrame([estimate.row(at) for at in range(len(arrays.series))], columns=["value", "low", "high"])
    scores = scores.assign(mean_rank=ranks["mean_rank"], n=arrays.n)
    if arrays.width > 2 and not arrays.unordered:
        scores["binary_accuracy"] = two_classes(arrays).metrics()["accuracy"].value
    table = pd.DataFrame({"tasks": arrays.systems, "metric": metric}).join(scores)
    return {
        "task_ablation": table.sort_values("mean_rank", kind="stable"),
        "task_friedman": pd.DataFrame([{"metric": metric, "combinations": len(table), **friedman}]),
        "task_pairs": pairs,
    }


def _verdict(tables: Mapping[str, pd.DataFrame]) -> str:
    test, best = tables["task_friedman"].iloc[0], tables["task_ablation"].iloc[0]
    combined, p_value = f"the {test['combinations']} combinations", f"(Friedman p = {test['p_value']:.2g})"
    if not test["p_value"] <= ALPHA:
        return f"no evidence that {combined} differ in {test['metric']} {p_value}."
    return f"{combined} differ in {test['metric']} {p_value}; {best['tasks']} ranks first."
