"""Extracting features without running a benchmark."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimodal.corpora.corpus import Corpus
from trimodal.extraction.extract import Extraction, extract_blocks
from trimodal.extraction.omissions import refuse_empty
from trimodal.parallel import Pool
from trimodal.pipeline.announce import announce_data, announce_feature_sets
from trimodal.pipeline.features import check_installed
from trimodal.pipeline.plan import feature_sets_for, open_corpus
from trimodal.recipe.recipe import Recipe, RecipeLike
from trimodal.terminal import console


def extract(
    corpus: Corpus | str | Path,
    recipe: RecipeLike = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
) -> Extraction:
    """Compute a recipe's features for a corpus, and keep them in the cache.

    Parameters
    ----------
    corpus : Corpus, str or Path
        A corpus, or the path of a manifest or of a corpus's folder.
    recipe : str, Path, dict or Recipe
        The name of a shipped recipe, a recipe file, a dict with the tables of such a file, or a loaded recipe.
    overrides : dict, optional
        Changes to the recipe by dotted key, such as `{"split.repeats": 1}`.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.
    cluster : str, optional
        The address of a Dask scheduler whose workers do the work.
    device : str
        Where networks run: `auto`, `cpu`, `cuda` or `mps`.

    Returns
    -------
    Extraction
        The features. `to_frame` gives them as a table indexed by participant and session.
    """
    settings = Recipe.load(recipe, overrides)
    corpus = open_corpus(corpus, settings)
    feature_sets = feature_sets_for(corpus, settings)
    announce_data(corpus, settings)
    announce_feature_sets(feature_sets)
    if not cluster:
        check_installed(feature_sets)
    with Pool(workers, cluster, device) as pool:
        extraction = extract_blocks(corpus, feature_sets, pool, settings.settings.extraction)
    asked = settings.settings.extraction.leave_out
    refuse_empty(corpus, feature_sets, extraction.blocks, extraction.problems, asked, spare_one_person=True)
    for name, block in extraction.blocks.items():
        console.print(f"{name}: {block.present.sum()} of {len(block)} sessions, {block.width} dims")
    for problem in (*corpus.problems, *extraction.problems):
        if problem.excludes:
            console.print(f"Excluded: participant {problem.participant}, {problem.path}: {problem.reason}")
    console.print(f"Computed {extraction.computed} encodings; the rest were ready or in the cache.")
    return extraction
