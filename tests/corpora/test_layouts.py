import pytest

import trimodal
from tests.support import replicas
from tests.support.replicas.common import write
from trimodal.corpora.layouts import id_namespace, reopen
from trimodal.errors import UserError


@pytest.fixture
def manifest(tmp_path):
    write(tmp_path, {"manifest.csv": "participant,transcript\na,hello\n"})
    return tmp_path


def test_a_setting_of_another_layout_has_no_effect_and_a_mistyped_one_is_refused(manifest):
    corpus = trimodal.load(manifest, cohort="all", turns="participant")
    assert (corpus.layout, corpus.participants, corpus.options) == ("manifest", ["a"], {"cohort": "all"})
    assert reopen(corpus, "test", {"hog": True}) is corpus
    with pytest.raises(UserError, match=r"corpus: there is no setting 'chort'\. Did you mean 'cohort'"):
        trimodal.load(manifest, chort="all")
    with pytest.raises(UserError, match=r"corpus\.eeg_channels"):
        reopen(corpus, "dev", {"eeg_channels": 64})


def test_a_corpus_is_reopened_only_for_a_setting_of_its_own_reader(tmp_path):
    replicas.avec(tmp_path, people=8)
    corpus = trimodal.load(tmp_path)
    assert reopen(corpus, "dev", {"cohort": "all"}) is corpus
    assert reopen(corpus, "test", {"scored": "dev"}) is corpus
    assert reopen(corpus, "test", {}).options == {"scored": "test"}
    assert reopen(corpus, "none", {}).split is None


def test_ids_are_comparable_within_a_release_and_its_extension():
    assert id_namespace("e-daic") == id_namespace("daic-woz") != id_namespace("modma") == "modma"
    assert {id_namespace(layout) for layout in ("manifest", "arrays", "datasets", "bids", "unheard-of")} == {None}
