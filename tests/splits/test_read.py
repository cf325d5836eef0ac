import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.split_cohorts import ids_of, target_of
from trimodal.errors import UserError
from trimodal.splits.make import make_hold_out, make_split
from trimodal.splits.read import read_split, write_split
from trimodal.splits.split import Fold

VERSION_1 = Path(__file__).with_name("version_1.json")
TWO_FOLDS = (Fold(("03", "é"), (), ("01", "02"), 1, 1), Fold(("01", "02"), (), ("03", "é"), 1, 2))


def read_text(folder, text, name="split.csv"):
    (folder / name).write_bytes(text.encode())
    return read_split(folder / name)


def test_a_version_1_file_opens_and_is_written_back_byte_for_byte(tmp_path):
    split = read_split(VERSION_1)
    assert split.folds == TWO_FOLDS
    write_split(split, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == VERSION_1.read_bytes().replace(b"\r\n", b"\n")


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_what_is_written_reads_back(tmp_path, suffix):
    ids, target = [*ids_of(17), "=1+1", "NA", 'a,"b"'], target_of(np.arange(20) % 2)
    made = [make_split(ids, target), make_hold_out(ids, target, dev=0.2), make_hold_out(ids, target, repeats=3)]
    for at, split in enumerate([*made, read_split("modma-tridep")]):
        write_split(split, path := tmp_path / f"{at}.{suffix}")
        again = read_split(path)
        assert (again.folds, again.partitions, again.checksum) == (split.folds, split.partitions, split.checksum)


@pytest.mark.parametrize("name", ["manifest.csv", "run.json"])
def test_only_a_split_is_overwritten(tmp_path, name):
    path, split = tmp_path / name, read_split(VERSION_1)
    write_split(split, path)
    write_split(split, path)
    path.write_text("participant,label\n")
    with pytest.raises(UserError, match="not a split"):
        write_split(split, path)
    assert path.read_text() == "participant,label\n"


@pytest.mark.parametrize(
    ("name", "released"),
    [("modma-tridep", "modma_tridep"), ("daic-woz", "daic_woz_avec2017"), ("e-daic", "edaic_avec2019")],
)
def test_shipped_splits_are_the_released_ones(shared, name, released):
    split = read_split(name)
    ours = {(person, partition) for partition, people in split.partitions.items() for person in people}
    for fold in split.folds:
        roles = {"train": fold.train, "val": fold.validation, "test": fold.test}
        ours |= {(str(fold.number), role, person) for role, people in roles.items() for person in people}
    table = pd.read_csv(shared / "facts" / "splits" / f"{released}.csv", dtype=str)
    assert ours == set(table.itertuples(index=False, name=None))


def test_tridep_json(tmp_path):
    folds = read_split("modma-tridep").folds
    theirs = {f"fold_{f.number}": {"train": f.train[::-1], "val": f.validation, "test": f.test} for f in folds}
    assert read_text(tmp_path, json.dumps(theirs), "fold_assignments.json").folds == folds


@pytest.mark.parametrize(
    "text",
    [
        "participant,fold\n01,1\n02,1\n03,2\né,2\n",
        "\ufeffOur folds\r\n Participant ; FOLD \r\né;2,0\r\n\r\n03;2,0\r\n02;1,0\r\n01;1,0\r\n",
        "participant\tfold\tlabel\n01\tfold_1\t0\n01\tfold_1\t0\n02\tfold_1\t1\n03\tfold_2\t0\né\tfold_2\t1\n",
        "participant,fold\n01,Leeds\n02,leeds\n03,York\né,York\n",
        "fold,role,participant\n1,test,01\n1,test,02\n1,train,03\n1,train,é\n2,Train,01\n2,train,02\n2,test,03\n2,test,é",
    ],
)
def test_tables_of_folds_as_people_save_them(tmp_path, text):
    assert read_text(tmp_path, text).folds == TWO_FOLDS


@pytest.mark.parametrize("header", ["participant,partition", "Participant_ID,split", "participant,fold"])
def test_tables_of_partitions(tmp_path, header):
    split = read_text(tmp_path, f"{header}\n01,Training\n02,valid\n03,test\n04,train\n")
    assert split.partitions == {"train": ("01", "04"), "dev": ("02",), "test": ("03",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("participant,fold\na,1\nb,2\na,2\n", "rows 2 and 4: overlap: participant 'a' is in both fold 1 and fold 2"),
        ("participant,partition\na,train\nb,test\nb,train\n", "'b' is in both test and train"),
        ("fold,role,participant\n1,train,a\n1,test,b\n2,train,a\n2,test,b\n", "Test each person once"),
        ("participant,partition\na,train\nb,tset\n", "row 3: 'tset' is not.*Did you mean 'test'"),
        ("participant,fold\na,1\nb,\n", "row 3: fold is empty"),
        ("participant,fold\na,0\nb,1\nc,-1\n", "row 4: fold '-1' is not a whole number"),
        ("participant,fold\na,1\nb,1\n", "nobody is in train"),
        ("participant,fold\n", "lists nobody"),
        ("participant,label\na,1\n", "needs the columns"),
    ],
)
def test_faulty_tables(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"split\.csv.*{message}"):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"02"', '"04"'), "checksum does not match"),
        (lambda text: text.replace('"02"', '"03"', 1), "'03' is in both train and test"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"02"', "2"), "folds.0.test.1"),
        (lambda text: text[:99], "cannot be read as JSON"),
        (lambda text: "[1]", "not a split"),
    ],
)
def test_faulty_json(tmp_path, change, message):
    with pytest.raises(UserError, match=rf"split\.json.*{message}"):
        read_text(tmp_path, change(VERSION_1.read_text(encoding="utf-8")), "split.json")


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(UserError, match="Did you mean 'daic-woz'"):
        read_split("daicwoz")
