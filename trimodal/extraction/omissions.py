"""When an encoder may be left out: if the user asks, or the plan shows that it has nothing to read. Never later."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from trimodal.corpora.corpus import Corpus, Problem
from trimodal.errors import UnusableError, UserError, raise_if_machine_failed, suggest
from trimodal.extraction.plan import FeatureSet
from trimodal.learning.blocks import Block
from trimodal.media.base import DECODERS
from trimodal.media.ffmpeg import open_container
from trimodal.media.sources import open_source
from trimodal.names import SystemName
from trimodal.records import Source
from trimodal.terminal import console, counted


def left_out(feature_sets: Sequence[FeatureSet], asked: Collection[str]) -> dict[str, str]:
    """By name, the feature sets that the plan does without, and why. `asked` is `extraction.leave_out`."""
    known = {*DECODERS.kinds(), *(name for one in feature_sets for name in (one.name, one.modality))}
    for name in asked:
        if name not in known and "@" not in name:  # a recipe may meet data that lack the feature set
            raise UserError(f"extraction.leave_out: '{name}' is no modality or feature set. {suggest(name, known)}")
    are_mute, reasons = cache(_are_mute), {}
    for one in feature_sets:
        sources = tuple(one.sources.values())
        if one.name in asked or one.modality in asked:
            reasons[one.name] = "extraction.leave_out names it"
        elif one.modality in ("speech", "text") and are_mute(sources):
            reasons[one.name] = "the video has no audio track"
        elif reason := one.encoder.why_left_out(one.decoder, sources):
            reasons[one.name] = reason
    return reasons


def without_left_out(feature_sets: Sequence[FeatureSet], reasons: Mapping[str, str]) -> list[FeatureSet]:
    for name, reason in reasons.items():
        console.print(f"Left out  {name}: {reason}")
    return [one for one in feature_sets if one.name not in reasons]


def _are_mute(sources: Sequence[Source]) -> bool:
    """Whether they are videos, and none has sound. A `video` column offers speech without promising it."""
    if any(source.kind != "video" for source in sources):
        return False
    opened = False
    for source in sources:
        try:
            with open_source(source) as stream, open_container(stream, "") as container:
                if container.streams.audio:
                    return False
            opened = True
        except (OSError, UnusableError) as error:  # extraction reports it
            raise_if_machine_failed(error, source.place)
    return opened


def leave_out_option(names: Collection[str]) -> str:
    return f"--set 'extraction.leave_out={json.dumps(sorted(names))}'"


def refuse_lost_columns(corpus: Corpus, wanted: Collection[str], asked: Collection[str]) -> None:
    """Stop where a manifest lists several people's files of a wanted modality, and not one of them could be found."""
    people = set(corpus.participants)
    for modality in sorted(set(wanted) - {*corpus.modalities, *asked}) if corpus.layout == "manifest" else ():
        lost = [one for one in corpus.problems if one.excludes and one.modality == modality]
        if len(people.intersection(problem.participant for problem in lost)) > 1:
            raise UserError(
                f"None of the {modality} files can be used. For one, {lost[0].reason.rstrip('.')}. "
                f"Fix that, or do without them by {leave_out_option({*asked, modality})}"
            )


def refuse_empty(
    corpus: Corpus,
    feature_sets: Sequence[FeatureSet],
    blocks: Mapping[str, Block],
    problems: Sequence[Problem],
    asked: Collection[str],
    *,
    spare_one_person: bool,
) -> None:
    """Stop where a planned feature set has no usable recording.

    With `spare_one_person`, one that a single participant was to have is left to that participant's exclusions.
    """
    lines, names = [], []
    for one in feature_sets:
        people = {corpus.items[position].participant for position in one.sources}
        if blocks[one.name].present.any() or (spare_one_person and len(people) < 2):
            continue
        own = [
            problem
            for problem in problems
            if problem.modality == one.modality and (one.name in problem.reason or " only)" not in problem.reason)
        ]
        ((reason, _),) = Counter(problem.reason for problem in own).most_common(1)
        example = next(
            problem.path or f"participant {problem.participant}" for problem in own if problem.reason == reason
        )
        lines.append(f"{one.name}: none of {counted(len(one.sources), 'recording')} can be used. {example}: {reason}")
        names.append(one.name)
    if not names:
        return
    if len(names) == len(feature_sets):
        advice = "No recording could be used. Run `trimodal check` on the data."
    else:
        advice = f"Fix that, or do without by {leave_out_option({*asked, *names})}"
        if encoders := sorted({SystemName.parse(name).encoder for name in names} - {"ready"}):
            advice += f" (a recipe drops an encoder by {', '.join(f'encoders.{name}=none' for name in encoders)})"
        advice += ". What has been computed stays cached."
    raise UserError("\n".join([*lines, advice]))
