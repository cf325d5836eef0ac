import shutil
from pathlib import Path

import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import gaussian, quick_run, value

STORED = Path(__file__).parents[1] / "results" / "format1" / "run"
NAME = "=1+1 & $x_1$ #[a](b)"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run of the first release, under a name full of markup, and one of a score."""
    folder = tmp_path_factory.mktemp("table")
    features, _, ids = gaussian(separations={"speech": 0}, dims=3)
    quick_run(features, features["speech"][:, 0], ids, out=folder / "score")
    return [shutil.copytree(STORED, folder / NAME), folder / "score"]


def test_a_row_for_each_run_has_its_own_scores(runs, tmp_path, cli):
    cli("table", *runs, "--out", tmp_path / "runs.csv")
    rows, (old, new) = pd.read_csv(tmp_path / "runs.csv"), map(trimodal.Result.load, runs)
    assert rows["run"].tolist() == [f"'{NAME}", "score"] and rows["system"].tolist() == [old.primary, "speech"]
    assert [rows["auc"][0], rows["mae"][1]] == pytest.approx([value(old, "auc"), value(new, "mae")])
    assert rows["auc"].isna()[1] and rows["mae_low"][1] < rows["mae"][1] < rows["mae_high"][1]


@pytest.mark.parametrize(
    ("suffix", "name"), [("md", r"| =1+1 &amp; \$x\_1\$ \#\[a\](b) |"), ("tex", r"=1+1 \& \$x\_1\$ \#{[}a](b) &")]
)
def test_users_text_stays_text_and_another_file_is_kept(suffix, name, runs, tmp_path):
    out = tmp_path / f"runs.{suffix}"
    trimodal.table(runs, out)
    written = out.read_text("utf-8")
    assert name in written and "nan" not in written
    trimodal.table(runs, out)
    with pytest.raises(trimodal.UserError, match="exists already"):
        trimodal.table(runs[:1], out)
    assert out.read_text("utf-8") == written


def test_mistakes_are_named(runs, tmp_path):
    with pytest.raises(trimodal.UserError, match=r"\.csv, \.md, \.tex"):
        trimodal.table(runs, tmp_path / "runs.docx")
    with pytest.raises(trimodal.UserError, match="Did you mean 'speech'"):
        trimodal.table(runs, systems=["spech"])
    with pytest.raises(trimodal.UserError, match="finished"):
        trimodal.table([tmp_path])


def test_latex_says_once_what_all_rows_share(runs, tmp_path):
    trimodal.table(runs, tmp_path / "runs.tex", metrics="mae")
    caption, body = (tmp_path / "runs.tex").read_text("utf-8").split(r"\toprule")
    assert "Scored: cross-validation." in caption and "cross-validation" not in body and "& target &" in body
    assert r"\resizebox{" in caption and r"\end{tabular}}" in body


def test_a_tilde_means_the_home_folder_for_what_is_read_and_written(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    quick_run(*gaussian(separations={"speech": 1}, dims=3), out="~/run")
    trimodal.table("~/run", "~/runs.csv")
    trimodal.export("~/run", "~/shared", shareable=True)
    assert {path.name for path in (tmp_path / "home").iterdir()} >= {"run", "runs.csv", "shared"}
    assert not (tmp_path / "~").exists()
