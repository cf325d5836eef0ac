import pytest

from trimodal import UserError
from trimodal.recipe.files import parse_overrides, shipped_recipes
from trimodal.recipe.recipe import Recipe


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_resolved_recipe_reads_back_as_itself(name):
    resolved = Recipe.load(name).resolved()
    assert Recipe.from_tables(resolved).resolved() == resolved


def test_a_file_extends_a_shipped_recipe(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "handcrafted"\nprimary = "voting"\n[encoders]\ntfidf = "none"\n', encoding="utf-8-sig")
    recipe = Recipe.load(path)
    assert (recipe.settings.name, recipe.settings.primary) == ("mine", "voting")
    assert "prosody" in recipe.encoders and "tfidf" not in recipe.encoders


def test_overrides_swap_a_model_and_stop_transcription():
    overrides = parse_overrides(["encoders.hubert.model=my/model", "transcriber=none", "split.folds=3"])
    resolved = Recipe.load("default", overrides).resolved()
    assert resolved["encoders"]["hubert"]["model"] == "my/model"
    assert resolved["transcriber"] is None and Recipe.load("default").resolved()["transcriber"]
    assert resolved["split"]["folds"] == 3


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("handcraft", {}, "Did you mean 'handcrafted'"),
        ("handcrafted", {"primary": "weigthed"}, "Did you mean 'weighted'"),
        ("handcrafted", {"encoders.tfdif": "none"}, "Did you mean 'tfidf'"),
        ("handcrafted", {"encoder.tfidf.x": 1}, "Did you mean 'encoders'"),
        ("handcrafted", {"decision.threshold": 2}, "decision.threshold"),
    ],
)
def test_mistakes_name_the_mend(name, overrides, message):
    with pytest.raises(UserError, match=message):
        Recipe.load(name, overrides)


def test_none_turns_off_analyses_that_were_never_on():
    assert Recipe.load("fast", {"analyses": "none"}).settings.analyses == Recipe.load("fast").settings.analyses


def test_true_is_not_taken_for_the_number_one():
    with pytest.raises(UserError, match="'permutations' is not a switch"):
        Recipe.load("fast", {"evidence.permutations": True})
