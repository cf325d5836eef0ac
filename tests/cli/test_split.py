import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.split_cohorts import ids_of, write_manifest
from trimodal.files import shipped
from trimodal.splits.read import read_split


@pytest.fixture
def data(tmp_path):
    labels = np.random.default_rng(0).permutation(30) % 2
    return write_manifest(tmp_path / "data", ids_of(30), labels, site="abc" * 10, age=range(20, 50))


def test_make_verify_publish_and_run(cli, data, tmp_path):
    file, published = tmp_path / "split.json", tmp_path / "published"
    cli(
        "split",
        "make",
        "--data",
        data,
        "--out",
        file,
        "--folds",
        3,
        "--set",
        "split.repeats=2",
        "--balance",
        "Age,site",
    )
    split = read_split(file)
    assert split.describe() == "stratified: 2 repeats of 3 folds, 30 people"
    assert split.checksum in cli("split", "verify", file, "--data", data).stdout
    cli("split", "publish", file, "--data", data, "--out", published, "--keyed")
    quick = ("--set", "evidence.permutations=0", "--workers", 1)
    cli("run", "handcrafted", "--data", data, "--split", published, "--out", tmp_path / "run", *quick)
    rows = pd.read_csv(tmp_path / "run" / "predictions.csv", dtype={"participant": str})
    tested = {(fold.repeat, fold.number, person) for fold in split.folds for person in fold.test}
    assert set(rows[["repeat", "fold", "participant"]].itertuples(index=False, name=None)) == tested


def test_a_failed_check_exits_with_2(cli, data, tmp_path):
    cli("split", "make", "--data", data, "--out", tmp_path / "sites.csv", "--leave-out", "site")
    assert [fold.test for fold in read_split(tmp_path / "sites.csv").folds] == [
        tuple(ids_of(30)[at::3]) for at in range(3)
    ]
    lines = (data / "manifest.csv").read_text().splitlines()
    (data / "manifest.csv").write_text("\n".join(lines[:-1]))
    assert (
        "missing from the data: '0029'"
        in cli("split", "verify", tmp_path / "sites.csv", "--data", data, status=2).stdout
    )


@pytest.mark.parametrize(("options", "folds"), [(("--leave-out", "site"), 3), (("--test", 0.2), 2)])
def test_a_recipes_folds_and_repeats_count_only_where_they_apply(cli, data, tmp_path, options, folds):
    (recipe := tmp_path / "study.toml").write_text("[split]\nfolds = 4\nrepeats = 2\n")
    cli("split", "make", "--data", data, "--out", tmp_path / "split.json", "--recipe", recipe, *options)
    assert len(read_split(tmp_path / "split.json").folds) == folds


def test_list(cli):
    assert "daic-woz: 107 train, 35 dev, 47 test people" in cli("split", "list").stdout


def test_the_example_script(tmp_path):
    script = shipped("recipes") / "publish_a_split.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, check=True)
    assert "FAILED" not in done.stdout
    assert "over 10 folds" in done.stdout
    assert read_split(tmp_path / "published").describe() == "my-split: 2 repeats of 5 folds, 30 people"
