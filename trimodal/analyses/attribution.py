"""Which features a network rests on: gradient times input, as in Grad-CAM, beside removal and correlation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trimodal.analyses.base import Analysis, FittedSystems, find_system, require_system
from trimodal.analyses.settings import AttributionSettings
from trimodal.analyses.tasks import on_tasks, tasks_of
from trimodal.cross_validation.calibrated import CalibratedModel
from trimodal.cross_validation.fitting import FoldResults
from trimodal.cross_validation.folds import first_repeat
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import System
from trimodal.errors import UserError
from trimodal.fusion.side_by_side import SideBySide
from trimodal.heads.sequence import Network, SequenceHead
from trimodal.learning.blocks import Block
from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import Blocks, State, any_present
from trimodal.learning.target import Target
from trimodal.stats.increments import gain_metric

ALL_TASKS = "all"
_TITLE = "Feature attribution"
_CAPTIONS = {
    "attribution_stability": "The explained network's own score, and how well its seeds agree on the features' order",
    "attribution_top": "The leading features of each class; attribution.csv has them all",
}
_METHOD = (
    "For each class, attribution is a feature's scaled value times the gradient of that class's output, averaged over "
    "the test people of the class and over {seeds} training seeds. Removal is how far the network's output for those "
    "people falls back when the feature takes its training mean. Spearman and Kendall correlate the feature itself "
    "with the target. This describes the network, not depression: correlated features share their credit, and it "
    "means nothing where the network's own score is at chance."
)
_SECONDS_A_VALUE = 1.5e-3
"""To explain one dim of one session."""


def small_network() -> SequenceHead:
    return SideBySide(tokens="session", dense=[64], stop_on="never", modality_dropout=0)


def check_attribution(settings: AttributionSettings, systems: Sequence[System]) -> None:
    if settings.system:
        place = "analyses.attribution.system"
        head = require_system(systems, settings.system, place).learner
        if not isinstance(head, SequenceHead) or head.components:
            raise UserError(
                f"{place}: '{settings.system}' is no network on the features themselves. Name a sequence head or a "
                "`side_by_side` rule without `components`, or leave it unset."
            )


def attribute(fitted: FittedSystems, settings: AttributionSettings) -> Analysis:
    system, experiment = _explained(fitted, settings), fitted.experiment
    folds = first_repeat(experiment.folds)
    found: list[tuple[pd.DataFrame, dict[str, object]]] = []
    if system:
        blocks = {name: experiment.blocks[name] for name in system.inputs}
        tasks = sorted(tasks_of(blocks.values())) if settings.by_task else []
        for task in [None, *tasks] if len(tasks) > 1 else [None]:
            own = blocks if task is None else {name: on_tasks(block, [task]) for name, block in blocks.items()}
            on_task = replace(experiment, blocks=own, folds=folds, decision=DecisionSettings())
            named = replace(system, name=f"{system.name}@attribution {task!r}")
            found += _classes(replace(fitted, experiment=on_task), named, task or ALL_TASKS, settings.top)
    if not (system and found):
        said = "Attribution was left out: no network could be trained on features other than word counts."
        return Analysis(_TITLE, [said], brief=[said])
    features = pd.concat([table for table, _ in found], ignore_index=True)
    top = features[features["rank"] <= settings.top].reset_index(drop=True)
    stability = pd.DataFrame([row for _, row in found])
    last = stability[stability["task"] == stability["task"].iloc[0]].iloc[-1]
    leading = top[(top["task"] == last["task"]) & (top["class"] == last["class"])]["feature"].head(3)
    return Analysis(
        _TITLE,
        [f"The network is {system.name}, on {', '.join(system.inputs)}.", _METHOD.format(seeds=settings.seeds)],
        {"attribution": features, "attribution_top": top, "attribution_stability": stability},
        _CAPTIONS,
        [
            f"Attribution, '{last['class']}': {', '.join(leading)} lead. The network's {last['metric']} is "
            f"{last['value']:.2f}, and its seeds' rankings correlate at {last['seed_agreement']:.2f}."
        ],
    )


def _explained(fitted: FittedSystems, settings: AttributionSettings) -> System | None:
    """The network with all its seeds, on the blocks that it reads. Counts are hashed words, which have no names."""
    blocks = fitted.experiment.blocks
    if settings.system is None:
        dense = [name for name, block in blocks.items() if block.scaling != "counts"]
        inputs = tuple([name for name in dense if blocks[name].names] or dense)
        system: System | None = System("a small MLP", small_network(), inputs, ())
    else:
        system = find_system(fitted.systems, settings.system)
    if not (system and system.learner and system.inputs):
        return None
    read = system.learner.reads([blocks[name] for name in system.inputs])
    if any(block.scaling == "counts" for block in read):
        return None
    head = system.learner.model_copy(update={"seeds": settings.seeds, "calibrate": False})
    return replace(system, learner=head, inputs=tuple(block.name for block in read))


@dataclass(frozen=True, eq=False)
class _Fold:
    """One fold's trained network, and its test people."""

    head: SequenceHead
    state: State
    blocks: Blocks

    def explain(self) -> tuple[np.ndarray, np.ndarray]:
        """Attributions, seeds x sessions x outputs x dims; and each output's fall without each dim."""
        network = CalibratedModel.restore(self.head, self.state).fitted
        assert isinstance(network, Network)
        attributions = np.concatenate(list(network.attributions(self.blocks).values()), axis=-1)
        whole = network.predict(self.blocks)
        falls = [whole - without.predict(self.blocks) for without in _without_each_dim(network)]
        return attributions, np.stack(falls, axis=-1)


def _without_each_dim(network: Network) -> Iterator[Network]:
    """A dim whose scale is zero stands at its training mean."""
    projections = network.reader.projections
    for at, projection in enumerate(projections):
        for dim in range(projection.width):
            scaler = replace(projection.scaler, factor=projection.scaler.factor * (projection.scaler.columns != dim))
            changed = [*projections[:at], replace(projection, scaler=scaler), *projections[at + 1 :]]
            yield replace(network, reader=replace(network.reader, projections=changed))


def _explain_folds(fitted: FittedSystems, system: System, results: FoldResults) -> tuple[np.ndarray, ...] | None:
    """The labelled test rows, their attributions and their falls."""
    experiment, head = fitted.experiment, system.learner
    assert isinstance(head, SequenceHead)
    blocks = list(experiment.blocks.values())
    usable = any_present(blocks) & experiment.target.labelled
    jobs, rows = [], []
    for fold, result in zip(experiment.folds, results[system.name], strict=True):
        if result.state and len(tested := fold.test[usable[fold.test]]):
            jobs.append(_Fold(head, result.state, [block.take(tested) for block in blocks]))
            rows.append(tested)
    if not jobs:
        return None
    seconds = sum(block.values.size for block in blocks) * _SECONDS_A_VALUE
    done = dict(fitted.pool.map(_Fold.explain, jobs, seconds, torch=True))
    attributions, falls = zip(*(done[at] for at in sorted(done)), strict=True)
    return np.concatenate(rows), np.concatenate(attributions, axis=1), np.concatenate(falls)


def _classes(
    fitted: FittedSystems, system: System, task: str, top: int
) -> Iterator[tuple[pd.DataFrame, dict[str, object]]]:
    """For each class its features in order, and a row on their stability."""
    experiment = fitted.experiment
    results = cross_predict([system], experiment, fitted.pool, fitted.checkpoints, keep_state=True)
    if (explained := _explain_folds(fitted, system, results)) is None:
        return
    rows, attributions, falls = explained
    blocks, target = [block.take(rows) for block in experiment.blocks.values()], experiment.target.take(rows)
    arrays = fitted.arrays([system], results)
    metric = gain_metric(arrays)
    score = dict(zip(("value", "low", "high"), arrays.metrics()[metric].row(0), strict=True))
    correlations = None
    for name, members, output, sign in _groups(target):
        if correlations is None or target.unordered:  # a category is set against the rest
            truth = 1.0 * members if target.unordered else target.values
            correlations = pd.concat([_correlations(block, truth) for block in blocks], ignore_index=True)
        by_seed = pd.DataFrame(sign * attributions[:, members, output].mean(axis=1).T)
        measures = {
            "attribution": by_seed.mean(axis=1),
            "seed_sd": by_seed.std(axis=1),
            "share_of_seeds_in_top": (by_seed.rank(ascending=False) <= top).mean(axis=1),
            "removal": sign * falls[members, output].mean(axis=0),
        }
        place = {"task": task, "class": name}
        table = correlations.assign(**measures, **place)[correlations["seen"]]
        table = table.sort_values("attribution", ascending=False, kind="stable")
        table["rank"] = np.arange(len(table)) + 1
        pairs = by_seed[correlations["seen"]].corr("spearman").to_numpy()
        agreement = pairs[np.triu_indices(len(pairs), 1)].mean()
        people = len(np.unique(experiment.people[rows[members]]))
        yield (
            table[[*place, "rank", "channel", "feature", *measures, "spearman", "kendall"]],
            {**place, "people": people, "seed_agreement": agreement, "metric": metric, **score},
        )


def _groups(target: Target) -> list[tuple[str, np.ndarray, int, int]]:
    """Each class that occurs, its sessions, its output and that output's sign. A score is cut at its mean."""
    if target.kind == "score":
        high = target.values > target.values.mean()
        groups = [("low scores", ~high, 0, -1), ("high scores", high, 0, 1)]
    else:
        groups = [(name, target.values == at, at, 1) for at, name in enumerate(target.classes)]
    return [group for group in groups if group[1].any()]


def _correlations(block: Block, truth: np.ndarray) -> pd.DataFrame:
    from scipy.stats import kendalltau, spearmanr

    rows = []
    for at, values in enumerate(block.values.T):
        seen = block.present & ~np.isnan(values)
        pair = values[seen], truth[seen]
        defined = seen.sum() > 2 and all(map(np.ptp, pair))
        found = (spearmanr(*pair)[0], kendalltau(*pair)[0]) if defined else (np.nan, np.nan)
        rows.append((block.name, block.names[at] if block.names else f"dim {at}", *found, seen.any()))
    return pd.DataFrame(rows, columns=["channel", "feature", "spearman", "kendall", "seen"])
