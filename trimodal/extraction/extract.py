"""Blocks of features for a corpus, and the list of what was left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import Field

from trimodal.cache.disk import digest
from trimodal.components import Settings
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.errors import UserError, suggest
from trimodal.extraction.fill import Filled, fill
from trimodal.extraction.plan import FeatureSet
from trimodal.learning.blocks import Block, Part, row_batches
from trimodal.media.base import Degradation
from trimodal.parallel import Pool
from trimodal.records import Missing
from trimodal.summary import Summarised


class ExtractionSettings(Settings):
    """When an item counts as missing."""

    quality_floor: float | dict[str, float] = 0.1
    """An item whose quality (0 to 1) is below this counts as missing. One figure, or one for each modality."""
    stall_seconds: float = Field(600, gt=0)
    """A decoder that makes no progress for this long is stopped, and its item left out."""
    leave_out: list[str] = []
    """Modalities or feature sets to do without, such as `["face", "eeg@cbramod"]`. A saved model masks them."""

    def floor(self, modality: str) -> float:
        if isinstance(self.quality_floor, dict):
            return self.quality_floor.get(modality, type(self).model_fields["quality_floor"].default)
        return self.quality_floor


@dataclass(frozen=True, repr=False)
class Extraction(Summarised):
    """The features of a corpus, as `extract` gives them. `to_frame` makes a table of them.

    Parameters
    ----------
    blocks : dict
        By feature set, such as `speech@hubert`. One with nothing usable has a block with no row present.
    problems : list of Problem
        The recordings that could not be used, each with the reason.
    fingerprint : str
        A hash of the recordings, and of whose they are.
    key : str
        A hash of all that the blocks depend on.
    computed : int
        How many encodings were not in the cache.
    sessions : pandas.DataFrame
        The `participant` and `session` of each row of the blocks.
    degraded : dict
        In a run, for each degradation, the blocks of the test recordings that it reached.
    interviewer : Block, optional
        In a run, the counts of the interviewer's words, which only a shortcut reads.
    """

    blocks: dict[str, Block]
    problems: list[Problem]
    fingerprint: str
    key: str
    computed: int
    sessions: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    degraded: dict[str, dict[str, Block]] = field(default_factory=dict)
    interviewer: Block | None = None

    @cached_property
    def usable(self) -> dict[str, Block]:
        """The blocks that anybody has."""
        return {name: block for name, block in self.blocks.items() if block.present.any()}

    def to_frame(self, name: str | None = None) -> pd.DataFrame:
        """Give the features as a table with a row for each session.

        Parameters
        ----------
        name : str, optional
            A modality, such as `speech`, or a feature set, such as `speech@prosody`. By default, all of them.

        Returns
        -------
        pandas.DataFrame
            Indexed by `participant` and `session`. A column is named `FEATURE_SET.FEATURE`, or by its number where
            the encoder gives no names. A session that lacks a feature set has NaN in all of its columns.
        """
        blocks = [block for block in self.usable.values() if name in (None, block.name, block.modality)]
        if not blocks:
            known = {one for block in self.usable.values() for one in (block.name, block.modality)}
            raise UserError(f"to_frame: there are no features of '{name}'. {suggest(str(name), known)}")
        columns = sum(block.width for block in blocks)
        values = np.empty((len(self.sessions), columns), np.result_type(*(block.matrix.dtype for block in blocks)))
        for rows in row_batches(len(values), columns):
            some = [block.take(rows) for block in blocks]
            values[rows] = np.hstack([np.where(block.present[:, None], block.values, np.nan) for block in some])
        return pd.DataFrame(
            values,
            pd.MultiIndex.from_frame(self.sessions),
            [f"{block.name}.{dim}" for block in blocks for dim in block.names or range(block.width)],
            copy=False,
        )

    def _summary(self) -> tuple[str, dict[str, str]]:
        sizes = {
            name: f"{block.width} features of {block.present.sum()} sessions" for name, block in self.blocks.items()
        }
        problems = f"{len(self.problems)}, listed in .problems" if self.problems else ""
        return f"of {len(self.sessions)} sessions", {**sizes, "problems": problems}


def extract_blocks(
    corpus: Corpus,
    feature_sets: Sequence[FeatureSet],
    pool: Pool,
    settings: ExtractionSettings | None = None,
    degradation: Degradation | None = None,
    seed: int = 0,
) -> Extraction:
    settings = settings or ExtractionSettings()
    for feature_set in feature_sets:
        feature_set.decoder.common_origin(feature_set.sources.values())
    filled = fill(corpus, feature_sets, pool, degradation, seed, settings.stall_seconds)
    blocks, reasons = {}, defaultdict(list)
    for feature_set in feature_sets:
        sessions: list[list[Part]] = [[] for _ in range(len(corpus.sessions))]
        for position, result in item_results(corpus, feature_set, filled, settings).items():
            if isinstance(result, Part):
                sessions[corpus.rows[position]].append(result)
            else:
                place = feature_set.sources[position].place
                reasons[position, feature_set.modality, place, result.reason].append(feature_set.name)
        blocks[feature_set.name] = Block.from_parts(feature_set.name, sessions, feature_set.encoder.scaling)
    problems = []
    for (position, modality, path, reason), failed in reasons.items():
        item = corpus.items[position]
        readers = [one for one in feature_sets if one.modality == modality and position in one.sources]
        scope = "" if len(failed) == len(readers) else f" (for {', '.join(failed)} only)"
        problems.append(Problem(item.participant, path or item.place, reason + scope, modality, item.session))
    whose = [(item.participant, item.session, item.task) for item in corpus.items]
    modalities = {feature_set.name: feature_set.modality for feature_set in feature_sets}
    recordings = {(*whose[at], modalities[name], found) for (name, at), found in filled.recordings.items()}
    keys = [(name, whose[position], key) for (name, position), key in filled.keys.items()]
    excluded = sorted((position, name) for (position, *_), failed in reasons.items() for name in failed)
    key = digest([keys, excluded, settings.quality_floor])
    return Extraction(blocks, problems, digest(sorted(recordings)), key, filled.computed, sessions=corpus.sessions)


def item_results(
    corpus: Corpus, feature_set: FeatureSet, filled: Filled, settings: ExtractionSettings
) -> dict[int, Part | Missing]:
    """Each item's result, after the checks that need the whole feature set."""
    floor = settings.floor(feature_set.modality)
    results = {position: filled.results[feature_set.name, position] for position in feature_set.sources}
    parts = {position: part for position, part in results.items() if isinstance(part, Part)}
    widths = Counter(len(part.pooled) for part in parts.values() if part.names is None)
    usual = max(sorted(widths), key=widths.__getitem__, default=0)
    if widths.total() - widths[usual] > max(2, widths[usual]):
        raise UserError(
            f"{feature_set.name}: the recordings give between {min(widths)} and {max(widths)} dims, and most differ "
            "from the commonest number. Features must be segments x dims, with the same dims for every recording."
        )
    for position, part in parts.items():
        item = corpus.items[position]
        if part.names is None and len(part.pooled) != usual:
            results[position] = Missing(f"it has {len(part.pooled)} dims where most have {usual}; save segments x dims")
        elif part.quality < floor:
            results[position] = Missing(f"its quality, {part.quality:.2f}, is below the floor of {floor:g}")
        else:
            results[position] = replace(part, task=item.task, item=position)
    return results
