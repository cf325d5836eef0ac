"""What a run will cost, from the size of the data and the recipe."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite

import numpy as np

from trimodal.analyses.attribution import small_network
from trimodal.analyses.base import find_system
from trimodal.analyses.learning_curve import PARTS
from trimodal.analyses.optimistic import searched_counts
from trimodal.analyses.settings import AnalysisSettings
from trimodal.cross_validation.folds import FoldRows, first_repeat
from trimodal.cross_validation.systems import System, lineage
from trimodal.errors import UnusableError
from trimodal.extraction.plan import FeatureSet
from trimodal.learning.blocks import Block
from trimodal.media.archives import opens_quickly
from trimodal.terminal import counted, duration

_PROBED = 12
"""Recordings of a modality whose lengths stand for the rest."""

Workload = list[tuple[System, int]]
"""Systems that are trained by iteration or search, each with the number of outer folds that it is trained on. They are
marked `calibrate` if each outer fold needs its inner folds too."""


def encoding_cost(feature_sets: Sequence[FeatureSet]) -> Iterator[str]:
    """A line for each modality."""
    for modality in sorted({feature_set.modality for feature_set in feature_sets}):
        own = [feature_set for feature_set in feature_sets if feature_set.modality == modality]
        items = len({position for feature_set in own for position in feature_set.sources})
        models = len({model for feature_set in own for model in feature_set.models()})
        seconds = next(filter(None, map(_seconds, own)), None)
        length = f", about {duration(seconds)}" if seconds else ""
        yield (
            f"{modality}: {counted(items, 'item')}{length}, through {counted(len(own), 'encoder')} "
            f"and {counted(models, 'pretrained model')}"
        )


def workload(
    systems: Sequence[System], primary: str, folds: Sequence[FoldRows], settings: AnalysisSettings, tasks: int
) -> Workload:
    """At most this much: the analyses skip what they have fitted already."""
    fused = {one.name for rule in systems if rule.late and rule.learner for one in lineage(systems, rule.name)}
    marked = [_changed(system, calibrate=True) if system.name in fused else system for system in systems]
    refits = len(settings.targets) + (PARTS - 1 if settings.learning_curve else 0)
    loads = [(system, len(folds) * (1 + refits)) for system in marked]
    if settings.optimistic:
        loads += [(_changed(one, counts=[1]), len(folds) * len(searched_counts(one))) for one in systems]
    if settings.tasks:
        combinations = 2 ** (len(settings.tasks.only) or tasks) - 1
        for system in filter(None, (find_system(marked, name) for name in settings.tasks.systems or [primary])):
            loads += [(part, len(folds) * combinations) for part in lineage(marked, system.name)]
    if asked := settings.attribution:
        inputs = tuple({name for system in systems if not system.late for name in system.inputs})
        network = find_system(systems, asked.system) if asked.system else System("", small_network(), inputs, ())
        times = len(first_repeat(folds)) * (1 + tasks if asked.by_task else 1)
        if network:
            loads.append((_changed(network, seeds=asked.seeds, calibrate=False), times))
    return [(system, times) for system, times in loads if times and system.learner and system.learner.costly]


def count_fits(loads: Workload, inner_folds: int) -> int:
    return sum(
        times
        * getattr(system.learner, "seeds", 1)
        * (1 + inner_folds if system.learner and system.learner.calibrate else 1)
        * (1 + inner_folds * len(searched_counts(system)))
        for system, times in loads
    )


def training_time(loads: Workload, blocks: Mapping[str, Block]) -> str | None:
    """Of the networks, once the features' sizes are known. None if there are none."""
    efforts = [
        times * system.learner.effort(system.learner.reads([blocks[name] for name in system.inputs]))
        for system, times in loads
        if system.learner and system.learner.uses_torch
    ]
    seconds = sum(filter(isfinite, efforts))
    return duration(seconds) if seconds else None


def _changed(system: System, **settings: object) -> System:
    return replace(system, learner=system.learner and system.learner.model_copy(update=settings))


def _seconds(feature_set: FeatureSet) -> float | None:
    sources = [source for source in feature_set.sources.values() if opens_quickly(source)]
    found = []
    for at in np.random.default_rng(0).permutation(len(sources))[:_PROBED]:
        with suppress(UnusableError, OSError, ValueError):  # extraction reports a recording that cannot be read
            found.append(feature_set.decoder.probe(sources[at]))
    known = [seconds for seconds in found if seconds]
    return sum(known) / len(known) * len(feature_set.sources) if known else None
