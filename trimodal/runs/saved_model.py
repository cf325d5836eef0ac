"""The primary system, refitted on everyone whom the run may train on, as JSON and safetensors."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from trimodal.files import write_atomically
from trimodal.parallel import Pool
from trimodal.protocol.folds import FoldRows
from trimodal.protocol.loop import Memo, Outcomes, cross_predict
from trimodal.protocol.systems import lineage
from trimodal.runs.provenance import describe_models, describe_target
from trimodal.runs.study import Study

FORMAT = 1


def refit_primary(study: Study, pool: Pool, memo: Memo | None) -> Outcomes:
    folds, experiment = study.plan.folds, study.experiment
    train = np.unique(np.concatenate([fold.train for fold in folds]))
    everyone = folds[0] if len(folds) == 1 else FoldRows(0, 0, train, train)
    everyone = replace(everyone, repeat=0, number=0, test=train[:0])
    final = replace(experiment, folds=[everyone], conditions=experiment.conditions[:1])
    return cross_predict(lineage(study.systems, study.primary), final, pool, memo, keep_state=True)


def save_model(folder: Path, study: Study, outcomes: Outcomes) -> None:
    systems, weights = [], {}
    for system in lineage(study.systems, study.primary):
        state = outcomes[system.name][0].state if system.learner else None
        systems.append({"name": system.name, "inputs": system.inputs, "state": state and state[0]})
        weights |= {
            f"{system.name}|{name}": np.ascontiguousarray(array) for name, array in (state[1] if state else {}).items()
        }
    used = [channel for channel in study.plan.channels if channel.name in study.experiment.blocks]
    blocks = study.experiment.blocks
    description = {
        "format": FORMAT,
        "primary": study.primary,
        "target": describe_target(study.plan.target),
        "recipe": study.plan.recipe.resolved(),
        "language": study.plan.corpus.language,
        "models": describe_models(used),
        "channels": {name: {"names": block.names, "width": block.values.shape[1]} for name, block in blocks.items()},
        "systems": systems,
    }
    write_atomically(folder / "weights.safetensors", safetensors.numpy.save(weights))
    write_atomically(folder / "model.json", json.dumps(description, ensure_ascii=False))
