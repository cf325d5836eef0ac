"""A search over another head's settings, inside each outer fold."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, JsonValue, PositiveInt, PrivateAttr, model_validator

from trimodal.components import Settings
from trimodal.heads import HEADS
from trimodal.learning.calibration import held_out_loss
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State, Trained, TrainingSet
from trimodal.learning.target import Target

_UNPRUNED_TRIALS = 4


class Range(Settings):
    """Numbers to search among: whole ones if both ends are whole."""

    low: int | float
    """The least."""
    high: int | float
    """The greatest."""
    log: bool = False
    """Search on a logarithmic scale."""

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log`.")
        return self


class Search(Learner):
    """Optuna's TPE search on grouped inner folds. The best settings are then fitted on all the training people."""

    head: dict[str, JsonValue] = {"kind": "mlp"}
    """The head to tune: its `kind`, and the settings that stay fixed."""
    space: dict[str, Range | Annotated[list[JsonValue], Field(min_length=1)]] = Field(
        {"learning_rate": Range(low=3e-4, high=3e-2, log=True), "dropout": Range(low=0.0, high=0.5)}, min_length=1
    )
    """For each setting, a list of choices or `{low, high, log}`. A dotted name reaches inside a table."""
    trials: PositiveInt = 20
    """The budget for each outer fold, pruned trials included."""
    prune: bool = True
    """Drop a trial that is worse than the median of the finished ones after two or more inner folds."""

    _kind: type[Learner] = PrivateAttr()
    """Found once, since a worker process does not know the heads that were registered in this one."""

    @model_validator(mode="after")
    def _check_space(self) -> Self:
        if not isinstance(kind := self.head.get("kind"), str):
            raise ValueError('`head` needs a `kind`, as in head = {kind = "cnn"}.')
        self._kind = HEADS.find(kind, "head")
        self._candidate({})
        for name, values in self.space.items():
            for value in (values.low, values.high) if isinstance(values, Range) else values:
                self._candidate({name: value}, "space")
        return self

    @property
    def decides(self) -> bool:  # type: ignore[override]
        return self._candidate({}).decides

    @property
    def uses_torch(self) -> bool:  # type: ignore[override]
        return self._kind.uses_torch

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        return self.train_all([TrainingSet(blocks, target, inner, seed)], held_out=False)[0].fitted

    def train_all(self, training_sets: Sequence[TrainingSet], held_out: bool = True) -> list[Trained]:
        results = []
        for training in training_sets:
            chosen = self._search(training)
            (trained,) = self._candidate(chosen).train_all([replace(training, checkpoints=None)], held_out)
            results.append(replace(trained, fitted=Tuned(chosen, trained.fitted)))
        return results

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return Tuned(facts["chosen"], self._candidate(facts["chosen"]).restore(facts["fitted"], arrays))

    def _candidate(self, chosen: Mapping[str, Any], place: str = "head") -> Learner:
        table: dict[str, Any] = {"calibrate": self.calibrate, **deepcopy(self.head)}
        del table["kind"]
        for name, value in chosen.items():
            *path, last = name.split(".")
            reduce(lambda outer, key: outer.setdefault(key, {}), path, table)[last] = value
        return self._kind.parse(table, place)

    def _search(self, training: TrainingSet) -> dict[str, Any]:
        """The sampler is seeded, so replaying the losses that the checkpoints hold resumes it exactly."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, 1) if self.prune else optuna.pruners.NopPruner()
        sampler = optuna.samplers.TPESampler(seed=training.seed, n_startup_trials=max(2, min(10, self.trials // 2)))
        study, tried = optuna.create_study(sampler=sampler, pruner=pruner), []
        for number in range(self.trials):
            trial = study.ask()
            tried.append(chosen := {name: _suggest(trial, name, values) for name, values in self.space.items()})
            key = ["trial", number, chosen]
            kept = None if training.checkpoints is None else training.checkpoints.get(key)
            losses: list[float] = []
            pruned = False
            for loss in kept[0]["losses"] if kept else self._losses(self._candidate(chosen), training):
                trial.report(loss, len(losses))
                losses.append(loss)
                if pruned := len(losses) < len(training.inner.folds) and trial.should_prune():
                    break
            if training.checkpoints is not None and not kept:
                training.checkpoints.put(key, {"losses": losses}, {})
            study.tell(trial, None if pruned else losses[-1], optuna.trial.TrialState.PRUNED if pruned else None)
        return tried[study.best_trial.number]

    def _losses(self, head: Learner, training: TrainingSet) -> Iterator[float]:
        """After each inner fold, the loss over all the people held out so far."""
        seen, found = [], []
        for rows, held in training.inner.folds:
            (fitted,) = head.fit_all([training.take(rows)])
            seen.append(held)
            found.append(fitted.predict([block.take(held) for block in training.blocks]))
            yield held_out_loss(np.concatenate(found), training.target.take(np.concatenate(seen)), self.calibrate)


def _suggest(trial: Any, name: str, values: Range | list[JsonValue]) -> Any:
    if not isinstance(values, Range):
        return values[trial.suggest_categorical(name, range(len(values)))]
    whole = isinstance(values.low, int) and isinstance(values.high, int)
    return (trial.suggest_int if whole else trial.suggest_float)(name, values.low, values.high, log=values.log)


@dataclass(frozen=True, eq=False)
class Tuned(Fitted):
    chosen: dict[str, Any]
    fitted: Fitted

    def predict(self, blocks: Blocks) -> np.ndarray:
        return self.fitted.predict(blocks)

    def state(self) -> State:
        facts, arrays = self.fitted.state()
        return {"chosen": self.chosen, "fitted": facts}, arrays

    def parameters(self) -> int:
        return self.fitted.parameters()
